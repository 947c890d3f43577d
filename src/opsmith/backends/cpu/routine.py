"""One native function of a kernel: its memory, its ways out, and the chunks it hands to threads."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field

from opsmith.analysis.layouts import Layouts
from opsmith.backends.cpu.frame import (
    BEYOND_CACHE,
    MAX_OUTPUTS,
    MAX_VALUES,
    Environment,
    Frame,
    Item,
    Status,
)
from opsmith.backends.cpu.lanes import LONG_LAUNCH, SPARED, VEIL, Lanes
from opsmith.backends.llvm.builder import Builder, Variable
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Operand, Value, select
from opsmith.ir import statements as s
from opsmith.ir import walk
from opsmith.ir.dtypes import BOOL, F64, I64, U8, DType, integer
from opsmith.ir.expressions import ZERO, Const, Tensor, Var, product
from opsmith.ir.source import Failure, Placeholder
from opsmith.language.errors import KernelError

_STACK_BYTES = 32 << 10
_SMALL_SCRATCH_BYTES = 1 << 10
_ABSURD_BYTES = 2.0**56
_INLINE_CLEAR_BYTES = 4096
_MIXED_BYTES = 56 << 20
"""A loop that touches this much has no room to spare in the cache."""
_KEPT = Var("chunks kept")


@dataclass
class Program:
    """What the functions of one kernel share."""

    layouts: Layouts
    outputs: set[Tensor]
    defers: bool
    slots: dict[Tensor, int] = field(default_factory=dict)
    failures: dict[Failure, int] = field(default_factory=dict)
    functions: int = 0


class _Buffer(Record):
    """The memory of a scratch tensor."""

    block = Field()
    capacity = Field()


def to_word(value: Value) -> Value:
    """A value's bits, in the low end of an int64."""
    return (value if value.dtype is BOOL else value.view(_bits_of(value.dtype))).to(I64)


def from_word(word: Value, dtype: DType) -> Value:
    return word.to(U8).to(BOOL) if dtype is BOOL else word.to(_bits_of(dtype)).view(dtype)


def _bits_of(dtype: DType) -> DType:
    return integer(dtype.bits, signed=False)


class Routine:
    _MEMORY = "memory"

    def __init__(self, program: Program, b: Builder, frame: Value, chunk: Operand) -> None:
        self._program, self._b, self._chunk = program, b, chunk
        self.frame = Frame(frame)
        self._stack_left = _STACK_BYTES
        self._buffers: dict[Tensor, int] = {}

    @contextmanager
    def running(self, body: s.Body) -> Iterator[None]:
        """Enclose the function's code, so that every way out frees its scratch memory."""
        b = self._b
        self._status = b.variable(Status.DONE)
        # In memory, since as variables each would be merged from every way out.
        room = len(walk.allocated(body)) * _Buffer.size
        self._table = b.stack(max(room, 1))
        b.clear(self._table, room)
        with b.block() as self._end:
            yield
        with b.range(0, len(self._buffers) * _Buffer.size, _Buffer.size) as offset:
            block = _Buffer(self._table + offset).block
            with b.when(block != 0):
                b.run("opsmith_free", block)
        b.ret(self._status.get())

    def leave(self, status: Status) -> None:
        self._status.set(status)
        self._end.leave()

    def _record(self, words: Sequence[Operand]) -> Value:
        address = self._b.stack(max(len(words), 1) * WORD)
        for position, word in enumerate(words):
            self._b.store(address, position * WORD, word)
        return address

    # Ways out

    def fail(self, failure: Failure, values: Sequence[Value]) -> None:
        if len(values) > MAX_VALUES:
            raise KernelError(f"a message holds at most {MAX_VALUES} numbers", failure.span)
        number = self._program.failures.setdefault(failure, len(self._program.failures))
        words = self._record([to_word(value) for value in values])
        self._b.run("opsmith_fail", self.frame.address, self._chunk, number, words, len(values))
        self.leave(Status.FAILED)

    def poll(self) -> None:
        b = self._b
        with (
            b.when(b.glance(b.symbol("opsmith_tick")) != 0, likely=False),
            b.when(b.call("opsmith_poll", self.frame.address, returns=BOOL)),
        ):
            self.leave(Status.FAILED)

    def finish(self, stmt: s.Return, lanes: Lanes) -> None:
        words = list(self._encoded(stmt.result, map(lanes.value, stmt.values)))
        if len(words) > MAX_VALUES:
            raise KernelError(f"a kernel returns fewer than {MAX_VALUES // 2} values")
        for position, word in enumerate(words):
            self._b.store(self.frame.address_of("values"), position * WORD, word)
        self.leave(Status.DONE)

    def _encoded(self, result: s.Result, values: Iterator[Value]) -> Iterator[Operand]:
        match result:
            case None:
                yield from (Item.NONE, 0)
            case Tensor():
                yield from (Item.OUTPUT, self._program.slots[result])
            case s.ArgumentResult(position):
                yield from (Item.ARGUMENT, position)
            case s.ScalarResult(weak, dtype):
                yield from (
                    (Item.WEAK if weak else Item.STRONG) | dtype << 8,
                    to_word(next(values)),
                )
            case s.TupleResult(items):
                yield from (Item.TUPLE, len(items))
                for item in items:
                    yield from self._encoded(item, values)

    # Memory

    def allocate(self, stmt: s.Allocate, lanes: Lanes) -> None:
        b, tensor = self._b, stmt.tensor
        shape, size = [lanes.value(x) for x in stmt.shape], product(stmt.shape) * tensor.dtype.size
        fixed = [int(x.value) for x in stmt.shape if isinstance(x, Const)]
        known = math.prod(fixed) * tensor.dtype.size if len(fixed) == len(shape) else math.inf
        if tensor not in self._program.outputs and known <= self._stack_left:
            self._stack_left -= int(known)
            address = b.stack(max(int(known), 1), 64)
        else:
            address = self._allocated(stmt, lanes, lanes.value(size))
        lanes.names[tensor] = address
        if stmt.written == tuple((ZERO, extent) for extent in stmt.shape):
            return
        if known <= _INLINE_CLEAR_BYTES or not shape:
            b.clear(address, int(known))
            return
        box = stmt.written or ((ZERO, ZERO),) * len(shape)
        order = lanes.layouts.orders[tensor]
        axes = [x for axis in order for x in (shape[axis], *map(lanes.value, box[axis]))]
        b.run("opsmith_clear_outside", address, tensor.dtype.size, len(shape), self._record(axes))

    def _allocated(self, stmt: s.Allocate, lanes: Lanes, size: Value) -> Value:
        b, tensor, shape = self._b, stmt.tensor, [lanes.value(x) for x in stmt.shape]
        address = b.variable(0)
        # The product of the extents, taken in floats so that it cannot wrap.
        estimate = math.prod((x.to(F64) for x in shape), start=b.value(tensor.dtype.size, F64))
        with b.when(~(estimate > _ABSURD_BYTES), likely=True):
            if tensor in self._program.outputs:
                slot = self._program.slots.setdefault(tensor, len(self._program.slots))
                if slot >= MAX_OUTPUTS:
                    raise KernelError(f"a kernel makes at most {MAX_OUTPUTS} outputs", stmt.span)
                head = self.frame.address, slot, tensor.dtype, len(shape), self._record(shape)
                address.set(self._output(stmt, lanes, head, size))
            else:
                address.set(self._scratch(tensor, size))
        with b.when(address.get() == 0, likely=False):
            extents = [part for _ in shape for part in (", ", Placeholder(I64))][1:]
            text = f"there is no {self._MEMORY} for {tensor.name}, a {tensor.dtype} tensor"
            self.fail(Failure(MemoryError, (f"{text} of shape (", *extents, ")"), stmt.span), shape)
        return address.get()

    def _output(
        self, stmt: s.Allocate, lanes: Lanes, head: Sequence[Operand], size: Value
    ) -> Value:
        is_permuted = list(stmt.order) != sorted(stmt.order)
        steps = map(lanes.value, lanes.layouts.strides[stmt.tensor])
        strides: Operand = self._record([*steps]) if is_permuted else 0
        return self._b.call("opsmith_new_output", *head, strides, size)

    def _scratch(self, tensor: Tensor, size: Value) -> Value:
        """An allocation inside a loop keeps its block for the next iteration."""
        slot = self._buffers.setdefault(tensor, len(self._buffers))
        buffer = _Buffer(self._table + slot * _Buffer.size)
        room = min(_SMALL_SCRATCH_BYTES, self._stack_left)
        self._stack_left -= room
        with self._b.when((size > buffer.capacity) & (size > room), likely=False):
            self._b.run("opsmith_free", buffer.block)
            buffer.block, buffer.capacity = self._b.call("opsmith_allocate", size), size
        return select(size > room, buffer.block, self._b.stack(max(room, 1), 64))

    # Threads

    def unlock(self) -> None:
        with self._b.when((self.frame.queue == 0) | (not self._program.defers)):
            self._b.run("opsmith_unlock", self.frame.address)

    def in_parallel(
        self, stmt: s.Parallel, lanes: Lanes, run: Callable[[Routine, Lanes], None]
    ) -> None:
        b, program = self._b, self._program
        shared = {name: lanes.named(name) for name in _needed(stmt.body, lanes)}
        unread = walk.stored(stmt.body) - _reused(stmt.body)
        shared[_KEPT] = self._chunks_kept(stmt, unread, lanes)
        program.functions += 1
        name = f"chunk{program.functions}"
        with b.module.function(name, [I64, I64], I64, exported=False, inline=False) as inner:
            given = Environment(inner.args[0])
            names: dict[Var | Tensor, Value | Variable] = {
                key: from_word(inner.load(given.address, given.size + n * WORD), value.dtype)
                for n, (key, value) in enumerate(shared.items())
            }
            names[stmt.var] = chunk = given.first_chunk + inner.args[1]
            names[LONG_LAUNCH], names[VEIL] = given.is_long_launch != 0, given.frame >> 63
            kept = names[_KEPT]
            assert isinstance(kept, Value)
            names[SPARED] = chunk < kept
            routine = Routine(program, inner, given.frame, chunk)
            with routine.running(stmt.body):
                run(routine, Lanes(inner, program.layouts, lanes.written, names, unread))
        words: list[Operand] = [self.frame.address, 0, 0, *map(to_word, shared.values())]
        record, count = self._record(words), lanes.value(stmt.count)
        with b.block() as done:
            if stmt.deferrable:
                with b.when(self.frame.queue != 0):
                    job = b.symbol(name), record, len(words) * WORD, count
                    b.run("opsmith_defer", self.frame.queue, *job, lanes.value(stmt.deferrable))
                    done.leave()
            if walk.contains(stmt.body, s.Suffice):
                # An answer that is near the start is not worth waking other threads for.
                done.leave_if((b.call(name, record, 0) != 0) | (count == 1))
                Environment(record).first_chunk = 1
                count -= 1
            else:
                with b.when(count == 1):
                    b.call(name, record, 0)
                    done.leave()
            b.run("opsmith_parallel", b.symbol(name), record, count)
        with b.when(self.frame.failure >= 0, likely=False):
            self.leave(Status.FAILED)

    def _chunks_kept(self, stmt: s.Parallel, results: Set[Tensor], lanes: Lanes) -> Value:
        """How many chunks leave large results in the cache. Its bandwidth adds to the memory's."""
        touched = dict.fromkeys(cell.tensor for cell in walk.cells(stmt.body))
        private, kept = walk.allocated(stmt.body), self._b.variable(0)
        sizes = {x: lanes.layouts.size(x) for x in touched if x not in private}
        written = sum((size for x, size in sizes.items() if x in results), ZERO)
        with self._b.when(lanes.value(written >= BEYOND_CACHE), likely=False):
            room = Const(_MIXED_BYTES) - sum(sizes.values(), ZERO)
            kept.set(lanes.value(room * stmt.count // written))
        return kept.get()


def _reused(body: s.Body) -> set[Tensor]:
    return walk.allocated(body) | {cell.tensor for cell in walk.loads(*walk.all_exprs(body))}


def _needed(body: s.Body, lanes: Lanes) -> list[Var | Tensor]:
    tensors = {cell.tensor for cell in walk.cells(body)}
    strides = (stride for tensor in tensors for stride in lanes.layouts.strides[tensor])
    extents = (extent for tensor in tensors for extent in lanes.layouts.shapes[tensor])
    used = tensors | walk.variables(*walk.all_exprs(body), *strides, *extents)
    own = walk.defined(body) | walk.allocated(body)
    return [name for name in lanes.names if name in used and name not in own]
