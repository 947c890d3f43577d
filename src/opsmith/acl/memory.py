"""Allocations, and finding the one that an address belongs to."""

from __future__ import annotations

import bisect
import contextlib
import functools
import mmap
import sys
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from opsmith.acl import memo
from opsmith.acl.constants import Status
from opsmith.acl.findings import AclError
from opsmith.runtime import limits

_MAX_REMEMBERED = 4096
_HUGE = 4 << 20
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0  # Python names it only from 3.13.

capacity = functools.cache(limits.memory)


class Block:
    """An allocation. Once freed it gives back its pages, but keeps its addresses for a while."""

    __slots__ = (
        "_pages",
        "bytes",
        "end",
        "freed",
        "losses",
        "mapped",
        "on_device",
        "size",
        "start",
    )

    def __init__(self, size: int, on_device: bool, *, reserved: bool = False) -> None:
        self.mapped: dict[int, int] | None = {} if reserved else None
        """In a reserved range, the offsets at which each mapping starts and ends."""
        # The spare byte keeps the address just past the end from being another block's.
        self._pages = mmap.mmap(-1, size + 1, flags=mmap.MAP_PRIVATE | _NO_RESERVE * reserved)
        if sys.platform == "linux" and size >= _HUGE:
            with contextlib.suppress(OSError):
                self._pages.madvise(mmap.MADV_HUGEPAGE)
        self.bytes = np.frombuffer(self._pages, np.uint8, size)
        self.start: int = self.bytes.__array_interface__["data"][0]
        self.end = self.start + (size // mmap.PAGESIZE + 1) * mmap.PAGESIZE
        self.size, self.on_device, self.freed = size, on_device, False
        self.losses = 0
        """How often memory has been taken from it, after which a view may no longer be sound."""

    @property
    def source(self) -> str:
        if self.mapped is not None:
            return "aclrtReserveMemAddress"
        return "aclrtMalloc" if self.on_device else "aclrtMallocHost"

    def release(self) -> None:
        self.freed = True
        self.discard(0, len(self._pages))

    def discard(self, low: int, high: int) -> None:
        self.losses += 1
        memo.forget()
        self._pages.madvise(mmap.MADV_DONTNEED, low, high - low)


class Region(NamedTuple):
    """Some cells of a block, and the offsets that they lie between."""

    block: Block
    low: int
    high: int
    cells: np.ndarray[Any, Any]


class Heap:
    def __init__(self) -> None:
        self.blocks: dict[int, Block] = {}
        self.device_bytes = 0
        self._starts: list[int] = []
        self._freed: deque[Block] = deque()
        self._freed_bytes = 0

    def require_room(self, size: int, on_device: bool) -> None:
        if not 0 <= size <= capacity() - self.device_bytes * on_device:
            raise _unavailable(size)

    def allocate(self, size: int, on_device: bool) -> Block:
        self.require_room(size, on_device)
        block = self._add(size, on_device, reserved=False)
        self.device_bytes += size * on_device
        return block

    def reserve(self, size: int) -> Block:
        return self._add(size, on_device=True, reserved=True)

    def _add(self, size: int, on_device: bool, reserved: bool) -> Block:
        try:
            block = Block(size, on_device, reserved=reserved)
        except (OSError, OverflowError, ValueError):
            raise _unavailable(size) from None
        self.blocks[block.start] = block
        bisect.insort(self._starts, block.start)
        return block

    def free(self, block: Block) -> None:
        block.release()
        self.device_bytes -= block.size * (block.source == "aclrtMalloc")
        self._freed.append(block)
        self._freed_bytes += block.size
        while len(self._freed) > _MAX_REMEMBERED or self._freed_bytes > capacity():
            oldest = self._freed.popleft()
            self._freed_bytes -= oldest.size
            del self.blocks[oldest.start]
            del self._starts[bisect.bisect_left(self._starts, oldest.start)]

    def find(self, address: int) -> Block | None:
        position = bisect.bisect(self._starts, address)
        block = self.blocks[self._starts[position - 1]] if position else None
        return block if block and address < block.end else None

    def locate(self, address: int, low: int, high: int) -> tuple[Block, int]:
        """The block that holds the bytes from `address + low` to `address + high`, and the offset.

        A ValueError's text follows the name of the argument.
        """
        if not address:
            raise ValueError("is a null pointer")
        if (block := self.find(address)) is None:
            raise ValueError(f"is at {address:#x}, which is not in memory from aclrtMalloc")
        if block.freed:
            raise ValueError(FREED)
        offset = address - block.start
        if offset + low < 0 or offset + high > block.size:
            raise ValueError(
                f"spans bytes {offset + low} to {offset + high} of an allocation of {block.size}"
            )
        if block.mapped is not None and not _covers(block.mapped, offset + low, offset + high):
            raise ValueError(
                f"spans bytes {offset + low} to {offset + high} of a range, and not all are mapped"
            )
        return block, offset

    def region(self, name: str, address: int | None, size: int) -> Region:
        try:
            block, offset = self.locate(address or 0, 0, size)
        except ValueError as error:
            raise AclError(f"{name} {error}") from None
        return Region(block, offset, offset + size, block.bytes[offset : offset + size])


def _covers(mapped: dict[int, int], low: int, high: int) -> bool:
    for start in sorted(mapped):
        low = mapped[start] if start <= low < mapped[start] else low
    return low >= high


def _unavailable(size: int) -> AclError:
    return AclError(f"{size} bytes are not available", Status.ACL_ERROR_BAD_ALLOC, quiet=True)


FREED = "is in memory that was freed"
heap = Heap()
