"""Allocating and freeing device and host memory."""

from __future__ import annotations

from typing import Any

from opsmith.acl import backlog, ordering
from opsmith.acl.constants import Status
from opsmith.acl.device import require_device
from opsmith.acl.findings import AclError
from opsmith.acl.functions import api
from opsmith.acl.memory import capacity, heap


@api("aclError aclrtMalloc(void *&devPtr, size_t size, aclrtMemMallocPolicy policy)")
def malloc(size: int, policy: int = 0) -> int:
    require_device()
    return heap.allocate(size, on_device=True).start


@api("aclError aclrtMallocHost(void *&hostPtr, size_t size)")
def malloc_host(size: int) -> int:
    return heap.allocate(size, on_device=False).start


@api("aclError aclrtFree(void *devPtr)")
def free(address: int | None) -> None:
    _free("aclrtFree", "devPtr", address, on_device=True)


@api("aclError aclrtFreeHost(void *hostPtr)")
def free_host(address: int | None) -> None:
    _free("aclrtFreeHost", "hostPtr", address, on_device=False)


@api("aclError aclrtGetMemInfo(aclrtMemAttr attr, size_t &free, size_t &total)")
def memory_info(attribute: int = 0) -> tuple[int, int]:
    """The total is the memory that the process may use."""
    require_device()
    return capacity() - heap.device_bytes, capacity()


def _free(call: str, name: str, address: int | None, on_device: bool) -> None:
    if not address:
        return
    block = heap.find(address)
    if block is None or block.on_device != on_device:
        raise AclError(f"{name} is not from {'aclrtMalloc' if on_device else 'aclrtMallocHost'}")
    if block.freed:
        raise AclError(f"{name} was freed before")
    if address != block.start:
        raise AclError(f"{name} is {address - block.start} bytes into an allocation")
    whole = ordering.use(name, heap.region(name, address, block.size), written=True)
    ordering.report_race(call, [whole])
    backlog.drain()
    ordering.forget(block)
    heap.free(block)


def _no_virtual_memory(*_: Any) -> Any:
    """Returns 200001, on which programs fall back to `aclrtMalloc`."""
    message = "virtual memory management is not supported: use aclrtMalloc"
    raise AclError(message, Status.ACL_ERROR_API_NOT_SUPPORT, quiet=True)


for _prototype in (
    "aclrtMemGetAllocationGranularity(aclrtPhysicalMemProp *prop, "
    "aclrtMemGranularityOptions option, size_t *granularity)",
    "aclrtMallocPhysical(aclrtDrvMemHandle *handle, size_t size, "
    "const aclrtPhysicalMemProp *prop, uint64_t flags)",
    "aclrtFreePhysical(aclrtDrvMemHandle handle)",
    "aclrtReserveMemAddress(void **virPtr, size_t size, size_t alignment, void *expectPtr, "
    "uint64_t flags)",
    "aclrtReleaseMemAddress(void *virPtr)",
    "aclrtMapMem(void *virPtr, size_t size, size_t offset, aclrtDrvMemHandle handle, "
    "uint64_t flags)",
    "aclrtUnmapMem(void *virPtr)",
):
    api(f"aclError {_prototype}")(_no_virtual_memory)
