"""Virtual memory management: reserving addresses, and then mapping memory into them."""

from __future__ import annotations

import mmap
from dataclasses import dataclass

from opsmith.acl import backlog, ordering
from opsmith.acl.constants import Status
from opsmith.acl.device import require_device
from opsmith.acl.findings import AclError
from opsmith.acl.functions import api
from opsmith.acl.handles import Handles
from opsmith.acl.memory import Block, heap

_GRANULARITY = 2 << 20
_UNSUPPORTED = Status.ACL_ERROR_API_NOT_SUPPORT


@dataclass
class Physical:
    """Only a claim on the capacity. The pages are those of the range that it is mapped into."""

    size: int
    was_mapped: bool = False


PHYSICAL: Handles[Physical] = Handles("aclrtDrvMemHandle", "was freed")


@api(
    "aclError aclrtMemGetAllocationGranularity(aclrtPhysicalMemProp *prop, "
    "aclrtMemGranularityOptions option, size_t &granularity)"
)
def granularity(properties: int | None = None, option: int = 0) -> int:
    """Gives 2 MiB."""
    return _GRANULARITY


@api(
    "aclError aclrtMallocPhysical(aclrtDrvMemHandle &handle, size_t size, "
    "const aclrtPhysicalMemProp *prop, uint64_t flags)"
)
def malloc_physical(size: int, properties: int | None = None, flags: int = 0) -> int:
    """`size` is a multiple of the granularity. It is always device memory."""
    require_device()
    if size <= 0 or size % _GRANULARITY:
        raise AclError(f"size is {size}, but must be a multiple of {_GRANULARITY}")
    heap.require_room(size, on_device=True)
    heap.device_bytes += size
    return PHYSICAL.add(Physical(size))


@api("aclError aclrtFreePhysical(aclrtDrvMemHandle handle)")
def free_physical(handle: int) -> None:
    heap.device_bytes -= PHYSICAL.remove(handle, "handle").size


@api(
    "aclError aclrtReserveMemAddress(void *&virPtr, size_t size, size_t alignment, "
    "void *expectPtr, uint64_t flags)"
)
def reserve(size: int, alignment: int = 0, hint: int | None = None, flags: int = 0) -> int:
    """`alignment` is at most a page, and `expectPtr` null."""
    require_device()
    if hint or mmap.PAGESIZE % (alignment or 1):
        raise AclError("expectPtr must be null, and alignment at most a page", _UNSUPPORTED)
    return heap.reserve(size).start


@api("aclError aclrtReleaseMemAddress(void *virPtr)")
def release(address: int) -> None:
    block, mapped, offset = _reservation(address)
    if offset:
        raise AclError(f"virPtr is {offset} bytes into a reserved range")
    if mapped:
        raise AclError("virPtr still has memory mapped: call aclrtUnmapMem first")
    ordering.forget(block)
    heap.free(block)


@api(
    "aclError aclrtMapMem(void *virPtr, size_t size, size_t offset, aclrtDrvMemHandle handle, "
    "uint64_t flags)"
)
def map_memory(address: int, size: int, within: int, handle: int, flags: int = 0) -> None:
    """Maps the whole of a handle, once."""
    (block, mapped, start), physical = _reservation(address), PHYSICAL.find(handle, "handle")
    if within or size != physical.size or physical.was_mapped:
        raise AclError("a handle can be mapped only whole, and only once", _UNSUPPORTED)
    if start % mmap.PAGESIZE or start + size > block.size:
        raise AclError(f"virPtr is {start} bytes into a range of {block.size}: {size} do not fit")
    if any(low < start + size and start < high for low, high in mapped.items()):
        raise AclError("virPtr is where memory is already mapped")
    mapped[start], physical.was_mapped = start + size, True


@api("aclError aclrtUnmapMem(void *virPtr)")
def unmap_memory(address: int) -> None:
    block, mapped, start = _reservation(address)
    if start not in mapped:
        raise AclError("virPtr is not the start of a mapping")
    region = heap.region("virPtr", address, mapped[start] - start)
    ordering.report_race("aclrtUnmapMem", [("virPtr", region, True)])
    backlog.drain()
    block.discard(start, mapped.pop(start))


def _reservation(address: int | None) -> tuple[Block, dict[int, int], int]:
    block = heap.find(address or 0)
    if not address or block is None or block.mapped is None or block.freed:
        raise AclError("virPtr is not in a range from aclrtReserveMemAddress")
    return block, block.mapped, address - block.start
