"""An allocator that keeps freed blocks, because faulting in fresh pages is slow.

`opsmith_allocate(bytes)` returns uninitialised memory aligned to a cache line, or 0, and
`opsmith_free(address)` takes it back. Neither needs the GIL. At most `opsmith_memory_limit` bytes
are kept. `opsmith_memory_handler` holds the capsule that makes NumPy allocate this way.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Operand, Value, maximum, minimum, select
from opsmith.ir.dtypes import I64, U8, U64
from opsmith.runtime.native import system
from opsmith.runtime.native.system import status

LARGE = 32 << 10
MAX_BLOCKS = 1024

# malloc gives the top of its heap back to the system, so the many results of a call on lists would
# be faulted in each time. Blocks below LARGE are kept too, by their number of units.
_UNIT = 256
_MAX_BINNED = 64 << 20
_ABSURD = 1 << 56
_SMALL_ALIGNMENT = 64
# malloc puts big inputs just past the start of a page. An output slightly further into its page
# would make each load look to the processor as if it depended on the previous store.
_LARGE_ALIGNMENT = 4096


class Header(Record):
    """What lies just before a block."""

    allocation = Field()
    capacity = Field()


class Shelf(Record):
    """The blocks kept for reuse."""

    retained = Field()
    count = Field()
    mutex = Field(8)
    blocks = Field(MAX_BLOCKS)  # The oldest first.
    binned = Field()
    bins = Field(LARGE // _UNIT)  # Each block in a bin begins with the address of the next.


class Handler(Record):
    """NumPy's PyDataMem_Handler."""

    name = Field(16)  # Its last byte is the version.
    context = Field()
    malloc = Field()
    calloc = Field()
    realloc = Field()
    free = Field()


def define(module: Module) -> None:
    module.storage("opsmith_memory_limit", WORD)
    module.storage("opsmith_memory_handler", WORD)
    module.storage("opsmith_shelf", Shelf.size)
    module.storage("opsmith_numpy_allocator", Handler.size)
    for action in ("lock", "unlock"):
        with module.function(f"memory.{action}", [], exported=False) as b:
            status(b, f"pthread_mutex_{action}", _shelf(b).address_of("mutex"))
    with module.function("memory.take", [I64], I64, exported=False, inline=False) as b:
        _take(b, *b.args)
    with module.function("memory.trim", [I64, I64], exported=False, inline=False) as b:
        _trim(b, *b.args)
    with module.function("memory.empty_bins", [], exported=False, inline=False) as b:
        _empty_bins(b)
    with module.function("opsmith_allocate", [I64], I64, inline=False) as b:
        _allocate(b, *b.args)
    with module.function("opsmith_free", [I64], inline=False) as b:
        _free(b, *b.args)
    # NumPy passes a context first, and a size to free, which the header makes needless.
    with module.function("memory.malloc", [I64, I64], I64, exported=False) as b:
        b.ret(b.call("opsmith_allocate", b.args[1]))
    with module.function("memory.calloc", [I64, I64, I64], I64, exported=False) as b:
        _allocate_zeros(b, *b.args[1:])
    with module.function("memory.realloc", [I64, I64, I64], I64, exported=False) as b:
        _reallocate(b, *b.args[1:])
    with module.function("memory.free", [I64, I64, I64], exported=False) as b:
        b.run("opsmith_free", b.args[1])
    with module.function("opsmith_initialise_memory", []) as b:
        _initialise(b)


def _allocate(b: Builder, size: Value) -> None:
    with b.when(size.view(U64) > _ABSURD, likely=False):
        b.ret(0)
    rounded = maximum(size + _UNIT - 1, _UNIT) & -_UNIT
    large = rounded >= LARGE
    with b.when(~large):
        with _locked(b) as shelf, b.when((kept := b.load(_bin(shelf, rounded))) != 0):
            b.store(_bin(shelf, rounded), 0, b.load(kept))
            shelf.binned -= rounded
        with b.when(kept != 0):
            b.ret(kept)
    with b.when(large):
        kept = _reuse(b, size)
        with b.when(kept != 0):
            b.ret(kept)
    # The spare capacity lets a large block serve a slightly larger request later.
    capacity = select(large, size + (size >> 5), rounded)
    alignment = select(large, _LARGE_ALIGNMENT, _SMALL_ALIGNMENT)
    padding = Header.size + alignment - 1
    allocation = b.variable(b.call("malloc", capacity + padding))
    with b.when(allocation.get() == 0, likely=False):
        with _locked(b):
            b.run("memory.trim", 0, 0)
            b.run("memory.empty_bins")
        allocation.set(b.call("malloc", capacity + padding))
        with b.when(allocation.get() == 0):
            b.ret(0)
    block = (allocation.get() + padding) & -alignment
    header = _header(block)
    header.allocation, header.capacity = allocation.get(), capacity
    system.prefer_huge_pages(b, block, size)
    b.ret(block)


def _reuse(b: Builder, size: Value) -> Value:
    """The most recently freed block that suits `size`, or 0."""
    found = b.variable(0)
    with _locked(b) as shelf, b.block() as search, b.range(0, shelf.count) as age:
        index = shelf.count - 1 - age
        with b.when(_suits(b.load(_slot(shelf, index)), size)):
            found.set(b.call("memory.take", index))
            search.leave()
    return found.get()


def _free(b: Builder, block: Value) -> None:
    with b.when(block == 0):
        b.ret()
    capacity = _header(block).capacity
    room = b.load(b.symbol("opsmith_memory_limit")) - capacity
    with b.when(room < 0):
        _discard(b, block)
        b.ret()
    with b.when(capacity < LARGE):
        with _locked(b) as shelf:
            with b.when(shelf.binned > minimum(room - shelf.retained, _MAX_BINNED), likely=False):
                b.run("memory.empty_bins")
            b.store(block, 0, b.load(_bin(shelf, capacity)))
            b.store(_bin(shelf, capacity), 0, block)
            shelf.binned += capacity
        b.ret()
    with _locked(b) as shelf:
        b.run("memory.trim", MAX_BLOCKS - 1, room)
        b.store(_slot(shelf, shelf.count), 0, block)
        shelf.count += 1
        shelf.retained += capacity


def _take(b: Builder, index: Value) -> None:
    """Remove a block from the locked shelf, and return it."""
    shelf = _shelf(b)
    slot = _slot(shelf, index)
    block = b.load(slot)
    shelf.count -= 1
    shelf.retained -= _header(block).capacity
    b.call("memmove", slot, slot + WORD, (shelf.count - index) * WORD)
    b.ret(block)


def _trim(b: Builder, count: Value, retained: Value) -> None:
    """Discard the locked shelf's oldest blocks until it is within both bounds."""
    shelf = _shelf(b)
    with b.loop() as trimming:
        trimming.leave_if((shelf.count <= count) & (shelf.retained <= retained))
        _discard(b, b.call("memory.take", 0))


def _empty_bins(b: Builder) -> None:
    shelf = _shelf(b)
    with b.range(0, LARGE, _UNIT) as capacity, b.loop() as emptying:
        block = b.load(_bin(shelf, capacity))
        emptying.leave_if(block == 0)
        b.store(_bin(shelf, capacity), 0, b.load(block))
        _discard(b, block)
    shelf.binned = 0


def _allocate_zeros(b: Builder, count: Value, itemsize: Value) -> None:
    with b.when(count.view(U64) > _ABSURD / maximum(itemsize.view(U64), 1)):
        b.ret(0)
    block = b.call("opsmith_allocate", count * itemsize)
    with b.when(block != 0):
        b.call("memset", block, 0, count * itemsize)
    b.ret(block)


def _reallocate(b: Builder, old: Value, size: Value) -> None:
    with b.when(old != 0), b.when(_suits(old, size)):
        b.ret(old)
    new = b.call("opsmith_allocate", size)
    with b.when((old != 0) & (new != 0)):
        b.call("memcpy", new, old, minimum(size, _header(old).capacity))
        b.run("opsmith_free", old)
    b.ret(new)


def _initialise(b: Builder) -> None:
    status(b, "pthread_mutex_init", _shelf(b).address_of("mutex"), 0)
    unlock = b.symbol("memory.unlock")
    system.at_fork(b, before=b.symbol("memory.lock"), parent=unlock, child=unlock)
    handler = Handler(b.symbol("opsmith_numpy_allocator"))
    handler.name = int.from_bytes(b"opsmith", "little")
    b.store(handler.address_of("context"), -1, b.value(1, U8))
    for name in ("malloc", "calloc", "realloc", "free"):
        setattr(handler, name, b.symbol(f"memory.{name}"))
    # This reference is never dropped, so arrays can be freed at any stage of shutdown.
    capsule_name = b.symbol(b.module.constant(b"mem_handler\0"))
    capsule = b.call("PyCapsule_New", handler.address, capsule_name, 0)
    b.store(b.symbol("opsmith_memory_handler"), 0, capsule)


@contextmanager
def _locked(b: Builder) -> Iterator[Shelf]:
    b.run("memory.lock")
    yield _shelf(b)
    b.run("memory.unlock")


def _suits(block: Value, size: Value) -> Value:
    """Whether a block holds `size` bytes and wastes at most an eighth as many."""
    spare = _header(block).capacity - size
    return (spare >= 0) & (spare <= size >> 3)


def _discard(b: Builder, block: Value) -> None:
    b.run("free", _header(block).allocation)


def _header(block: Value) -> Header:
    return Header(block - Header.size)


def _shelf(b: Builder) -> Shelf:
    return Shelf(b.symbol("opsmith_shelf"))


def _bin(shelf: Shelf, capacity: Value) -> Value:
    return shelf.address_of("bins") + capacity / _UNIT * WORD


def _slot(shelf: Shelf, index: Operand) -> Value:
    return shelf.address_of("blocks") + index * WORD
