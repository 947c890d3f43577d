"""What a program leaves behind."""

from __future__ import annotations

from opsmith.acl import backlog, ordering
from opsmith.acl.findings import report
from opsmith.acl.handles import TABLES
from opsmith.acl.memory import heap
from opsmith.acl.streams import report_unread


def leaks() -> list[str]:
    found, blocks = [], [block for block in list(heap.blocks.values()) if not block.freed]
    for call in ("aclrtMalloc", "aclrtMallocHost", "aclrtReserveMemAddress"):
        if sizes := [block.size for block in blocks if block.source == call]:
            found.append(f"{len(sizes)} {call} ({sum(sizes)} bytes)")
    return found + [f"{len(table)} {table.type}" for table in TABLES if table]


def finish() -> None:
    """Called at exit, without the lock, which a thread that will never run again may hold."""
    backlog.drain()
    for stream in ordering.unsettled():
        report_unread("exit", stream)
    if found := leaks():
        report("exit", f"never released: {', '.join(found)}")
