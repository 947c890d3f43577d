"""Copying and filling memory. From Python, a NumPy array can stand for a host address."""

from __future__ import annotations

import ctypes
import functools
from typing import Any, TypeAlias

import numpy as np

from opsmith.acl import backlog
from opsmith.acl.constants import aclrtMemcpyKind
from opsmith.acl.findings import AclError, report
from opsmith.acl.functions import api
from opsmith.acl.memory import heap
from opsmith.acl.ordering import Use, Work, report_race
from opsmith.acl.streams import stream_of

Pointer: TypeAlias = int | np.ndarray[Any, Any] | None

_COPY = "void *dst, size_t destMax, const void *src, size_t count, aclrtMemcpyKind kind"
_FILL = "void *devPtr, size_t maxCount, int32_t value, size_t count"


@api(f"aclError aclrtMemcpy({_COPY})")
def copy(dst: Pointer, room: int, src: Pointer, count: int, kind: int) -> None:
    _now(_copying("aclrtMemcpy", dst, room, src, count, kind))


@api(f"aclError aclrtMemcpyAsync({_COPY}, aclrtStream stream)")
def copy_async(
    dst: Pointer, room: int, src: Pointer, count: int, kind: int, stream: int | None = None
) -> None:
    target = stream_of(stream)
    target.enqueue(_copying("aclrtMemcpyAsync", dst, room, src, count, kind))
    if count and kind == aclrtMemcpyKind.ACL_MEMCPY_DEVICE_TO_HOST:
        target.unread = target.queued


@api(f"aclError aclrtMemset({_FILL})")
def fill(address: int, room: int, value: int, count: int) -> None:
    _now(_filling("aclrtMemset", address, room, value, count))


@api(f"aclError aclrtMemsetAsync({_FILL}, aclrtStream stream)")
def fill_async(address: int, room: int, value: int, count: int, stream: int | None = None) -> None:
    stream_of(stream).enqueue(_filling("aclrtMemsetAsync", address, room, value, count))


def _now(work: Work) -> None:
    call, run, uses, _ = work
    report_race(call, uses)
    backlog.drain()
    run()


def _copying(call: str, dst: Pointer, room: int, src: Pointer, count: int, kind: int) -> Work:
    if not 0 <= count <= room:
        raise AclError(f"count is {count}, but destMax is {room}")
    if kind not in range(len(aclrtMemcpyKind)):
        raise AclError(f"kind is {kind}, which is not an aclrtMemcpyKind")
    from_device, to_device = map(bool, divmod(kind, 2))
    uses: list[Use] = []

    def checked(name: str, pointer: Pointer, on_device: bool, written: bool) -> int:
        address = _address(name, pointer, count, written)
        if on_device or not address or heap.find(address):
            region = heap.region(name, address, count)
            uses.append((name, region, written))
            if region.block.on_device != on_device:
                place = "host" if on_device else "device"
                report(call, f"{name} is {place} memory, but kind is {aclrtMemcpyKind(kind).name}")
        return address

    if not count:
        return call, lambda: None, (), 0
    ends = checked("dst", dst, to_device, True), checked("src", src, from_device, False)
    return _work(call, functools.partial(ctypes.memmove, *ends, count), uses, count, ends=2)


def _filling(call: str, address: int, room: int, value: int, count: int) -> Work:
    if not 0 <= count <= room:
        raise AclError(f"count is {count}, but maxCount is {room}")
    uses = [("devPtr", heap.region("devPtr", address, count), True)] if count else []
    run = functools.partial(ctypes.memset, address, value & 0xFF, count)
    return _work(call, run, uses, count, ends=1)


def _work(call: str, run: Any, uses: list[Use], count: int, ends: int) -> Work:
    """Work on host memory is never deferred, because the host can touch that without a call."""
    on_device = sum(region.block.on_device for _, region, _ in uses) == ends
    return call, run, uses, count * ends if on_device else None


def _address(name: str, pointer: Pointer, count: int, written: bool) -> int:
    if not isinstance(pointer, np.ndarray):
        return pointer or 0
    if not pointer.flags.c_contiguous or pointer.dtype.hasobject:
        raise AclError(f"{name} must be a contiguous array of numbers")
    if written and not pointer.flags.writeable:
        raise AclError(f"{name} is read-only")
    if pointer.nbytes < count:
        raise AclError(f"{name} has {pointer.nbytes} bytes, but count is {count}")
    return pointer.ctypes.data
