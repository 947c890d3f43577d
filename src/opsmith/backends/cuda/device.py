"""A launch's body to LLVM. A thread is much like a CPU's loop of one lane, and shares its code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from opsmith.analysis.layouts import Layouts
from opsmith.backends.conversions import held_as
from opsmith.backends.cpu.emitter import Emitter
from opsmith.backends.cpu.lanes import Lanes
from opsmith.backends.cpu.routine import Program, Routine, from_word, to_word
from opsmith.backends.cuda import hardware
from opsmith.backends.cuda.hardware import Region
from opsmith.backends.cuda.program import PIECE_BITS, PIECES
from opsmith.backends.cuda.teams import Team
from opsmith.backends.llvm.builder import Builder
from opsmith.backends.llvm.records import WORD
from opsmith.backends.llvm.values import Value, minimum
from opsmith.ir import walk
from opsmith.ir.dtypes import BOOL, U8, DType, integer
from opsmith.ir.expressions import Const, Expr, Load, Tensor, Var, product
from opsmith.ir.gpu import BLOCK, Atomic, Barrier, Combine, Launch, Move, Shared, move_width
from opsmith.ir.source import Failure
from opsmith.ir.statements import Allocate, Stmt

_LAST_ITEM = (1 << 63 - PIECE_BITS) - 1


class DeviceRoutine(NamedTuple):
    launch: Launch
    names: list[Var | Tensor]
    """What the parameters hold, after the first, which is the address for a failure's report."""
    program: Program

    @property
    def parameters(self) -> int:
        return 1 + len(self.names)

    def emit(self, b: Builder, parameters: Sequence[Value], block: Value) -> None:
        launch, (report, *words) = self.launch, parameters
        thread = _Thread(b, self.program.layouts, walk.stored(launch.body), {})
        for name, word in zip(self.names, words, strict=True):
            if isinstance(name, Tensor):
                thread.regions[name] = Region.at(word)
            else:
                thread.names[name] = from_word(word, held_as(name.dtype))
        thread.names[launch.var] = block * BLOCK + hardware.thread_in_block(b)
        _ThreadEmitter(launch, _Reporting(self, thread, report), thread).run(launch.body)


def parameters_of(launch: Launch, layouts: Layouts) -> list[Var | Tensor]:
    tensors = dict.fromkeys(cell.tensor for cell in walk.cells(launch.body))
    strides = (stride for tensor in tensors for stride in layouts.strides[tensor])
    used = walk.nodes(launch.width, *walk.all_exprs(launch.body), *strides)
    own = walk.defined([launch]) | walk.allocated(launch.body)
    names: list[Var | Tensor] = [*tensors, *(node for node in used if isinstance(node, Var))]
    return [name for name in dict.fromkeys(names) if name not in own]


@dataclass
class _Thread(Lanes):
    regions: dict[Tensor, Region] = field(default_factory=dict)

    def _loaded(self, cell: Load, whole: Expr) -> Value:
        return self.read(cell, 0, _in_memory(cell.dtype)).to(held_as(cell.dtype))

    def read(self, cell: Load, further: int, dtype: DType, lanes: int = 1) -> Value:
        unchanging = not any(map(cell.tensor.may_alias, self.written))
        offset = self.offset(cell) + further
        return self.regions[cell.tensor].load(offset, dtype, lanes, unchanging=unchanging)

    def store(self, cell: Load, value: Value) -> None:
        self.regions[cell.tensor].store(self.offset(cell), value.to(_in_memory(cell.dtype)))

    def offset(self, cell: Load) -> Value:
        return self.value(self.layouts.offset(cell))


def _in_memory(dtype: DType) -> DType:
    return U8 if dtype is BOOL else held_as(dtype)


class _Reporting(Routine):
    def __init__(self, routine: DeviceRoutine, thread: _Thread, report: Value) -> None:
        super().__init__(routine.program, thread.b, report, 0)
        self._report, self._thread, self._item = Region.at(report), thread, routine.launch.item

    def fail(self, failure: Failure, values: Sequence[Value]) -> None:
        """Each word is the greatest offered, and the high bits favour the first item: no lock."""
        b, mask = self._b, (1 << PIECE_BITS) - 1
        rank = _LAST_ITEM - minimum(self._thread.named(self._item), _LAST_ITEM - 1) << PIECE_BITS
        claim = rank | self._program.failures[failure]
        with b.when(self._report.atomic("max", 0, claim) <= claim):
            for position, value in enumerate(values):
                for n in range(PIECES):
                    piece = to_word(value) >> n * PIECE_BITS & mask
                    self._report.atomic("max", (1 + position * PIECES + n) * WORD, rank | piece)
        b.ret()


class _ThreadEmitter(Emitter):
    def __init__(self, launch: Launch, routine: Routine, thread: _Thread) -> None:
        super().__init__(routine, thread, {})
        self._thread, self._team = thread, Team(thread.value(launch.width))
        self._private: set[Tensor] = set()

    def _statement(self, stmt: Stmt) -> None:
        thread = self._thread
        match stmt:
            case Barrier():
                self._team.wait()
            case Combine(var, value, name):
                self._home(var).set(self._team.total(name, thread.value(value)))
            case Allocate(tensor, shape):
                size = product(shape) * tensor.dtype.size
                assert isinstance(size, Const)
                kind = Region.shared if isinstance(stmt, Shared) else Region.private
                thread.regions[tensor] = kind(self._b, int(size.value))
                self._private.add(tensor)
            case Atomic(tensor, _, value, name):
                offset = thread.offset(walk.cell_of(stmt))
                thread.regions[tensor].atomic(name, offset, thread.value(value))
            case Move(_, _, Load() as source, cells):
                self._move(walk.cell_of(stmt), source, cells * source.dtype.size)
            case _:
                super()._statement(stmt)

    def _move(self, target: Load, source: Load, size: int) -> None:
        """The private side is reached a register at a time, which LLVM can take apart."""
        thread, width = self._thread, move_width(size)
        unit = integer(8 * min(width, max(source.dtype.size, 4)))
        region, offset, lanes = (
            thread.regions[target.tensor],
            thread.offset(target),
            width // unit.size,
        )
        for start in range(0, size, width):
            if target.tensor in self._private:
                vector = thread.read(source, start, unit, lanes)
                for n in range(lanes):
                    region.store(offset + start + n * unit.size, vector.lane(n))
                continue
            vector = self._b.value(0, unit).broadcast(lanes)
            for n in range(lanes):
                vector = vector.with_lane(n, thread.read(source, start + n * unit.size, unit))
            region.store(offset + start, vector)
