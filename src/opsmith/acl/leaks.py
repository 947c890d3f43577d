"""What a program leaves behind."""

from __future__ import annotations

from opsmith.acl import backlog, ordering
from opsmith.acl.findings import report
from opsmith.acl.handles import TABLES
from opsmith.acl.memory import heap
from opsmith.acl.streams import report_unread


def leaks() -> list[str]:
    found = []
    for call, on_device in (("aclrtMalloc", True), ("aclrtMallocHost", False)):
        blocks = list(heap.blocks.values())
        if sizes := [b.size for b in blocks if b.on_device == on_device and not b.freed]:
            found.append(f"{len(sizes)} {call} ({sum(sizes)} bytes)")
    return found + [f"{len(table)} {table.type}" for table in TABLES if table]


def finish() -> None:
    """Called at exit, without the lock, which a thread that will never run again may hold."""
    backlog.drain()
    for stream in list(ordering.busy):
        report_unread("exit", stream)
    if found := leaks():
        report("exit", f"never released: {', '.join(found)}")
