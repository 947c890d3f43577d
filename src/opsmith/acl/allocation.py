"""Allocating and freeing device and host memory."""

from __future__ import annotations

from opsmith.acl import backlog, ordering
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
    _free("aclrtFree", "devPtr", address, "aclrtMalloc")


@api("aclError aclrtFreeHost(void *hostPtr)")
def free_host(address: int | None) -> None:
    _free("aclrtFreeHost", "hostPtr", address, "aclrtMallocHost")


@api("aclError aclrtGetMemInfo(aclrtMemAttr attr, size_t &free, size_t &total)")
def memory_info(attribute: int = 0) -> tuple[int, int]:
    """The total is the memory that the process may use."""
    require_device()
    return capacity() - heap.device_bytes, capacity()


def _free(call: str, name: str, address: int | None, source: str) -> None:
    if not address:
        return
    block = heap.find(address)
    if block is None or block.source != source:
        raise AclError(f"{name} is not from {source}")
    if block.freed:
        raise AclError(f"{name} was freed before")
    if address != block.start:
        raise AclError(f"{name} is {address - block.start} bytes into an allocation")
    ordering.report_race(call, [(name, heap.region(name, address, block.size), True)])
    backlog.drain()
    ordering.forget(block)
    heap.free(block)
