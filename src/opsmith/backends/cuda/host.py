"""A scheduled function to two modules: the device's kernels, and the host's code that runs them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opsmith.analysis.layouts import Layouts
from opsmith.backends.conversions import held_as
from opsmith.backends.cpu import routine
from opsmith.backends.cpu.emitter import Emitter
from opsmith.backends.cpu.frame import ENTRY, REHEARSAL, Status
from opsmith.backends.cpu.kernel import enter
from opsmith.backends.cpu.lanes import Lanes
from opsmith.backends.cpu.routine import Routine, from_word, to_word
from opsmith.backends.cuda import batches, hardware
from opsmith.backends.cuda.device import DeviceRoutine, parameters_of
from opsmith.backends.cuda.program import PARAMETER_WORDS, Program, report_words
from opsmith.backends.llvm import machine
from opsmith.backends.llvm.builder import Builder, Module, Variable
from opsmith.backends.llvm.records import WORD
from opsmith.backends.llvm.target import host
from opsmith.backends.llvm.values import Operand, Value, maximum
from opsmith.ir import statements as s
from opsmith.ir import walk
from opsmith.ir.dtypes import BOOL, I64
from opsmith.ir.expressions import ZERO, Expr, Load, Tensor, product
from opsmith.ir.gpu import NOWHERE, Launch
from opsmith.ir.source import Failure
from opsmith.language.errors import KernelError

_MAX_NAMES = PARAMETER_WORDS - 3


class Generated(NamedTuple):
    host: Module
    program: Program
    failures: tuple[Failure, ...]


def generate(function: s.Function, target: str, *, batched: bool) -> Generated:
    """If `batched`, the launches of several calls can be made together."""
    module, device, body = Module(host()), hardware.new_module(target), function.body
    shared = routine.Program(Layouts(function), walk.returned(body), defers=batched)
    with module.function(ENTRY, [I64] * 2, I64) as b:
        driver = _Driving(shared, b, function)
        lanes = _HostValues(b, shared.layouts, set(), {}, driver=driver)
        enter(function, lanes)
        with driver.running(()):
            Emitter(driver, lanes, {}).run(body)
    for name, each in driver.routines.items():
        if batched:
            batches.define(device, name, each)
            continue
        with hardware.kernel(device, name, each.parameters) as b:
            each.emit(b, b.args, hardware.block_in_launch(b))
    program = Program(machine.assembly(device), tuple(driver.routines))
    return Generated(module, program, tuple(shared.failures))


class _Driving(Routine):
    _MEMORY = "GPU memory"

    def __init__(self, program: routine.Program, b: Builder, function: s.Function) -> None:
        super().__init__(program, b, b.args[1], 0)
        self._name = "".join(filter(str.isalnum, function.name.encode("ascii", "ignore").decode()))
        self.routines: dict[str, DeviceRoutine] = {}
        self._stage = b.variable(0)
        """How many jobs this call has put off."""
        kinds = s.Allocate | Launch
        needy = (x for x in walk.statements(function.body) if isinstance(x, kinds))
        self._rooms = {_owner(x): (b.variable(0), b.variable(-1)) for x in needy}

    def allocate(self, stmt: s.Allocate, lanes: Lanes) -> None:
        self._stop_if(self.frame.queue == REHEARSAL)
        size = lanes.value(product(stmt.shape) * stmt.tensor.dtype.size)
        address = lanes.names[stmt.tensor] = self._allocated(stmt, lanes, size)
        if stmt.written != tuple((ZERO, extent) for extent in stmt.shape):
            self._require("clear", self._next_stage(), address, size)

    def _output(
        self, stmt: s.Allocate, lanes: Lanes, head: Sequence[Operand], size: Value
    ) -> Value:
        strides = self._record([*map(lanes.value, lanes.layouts.strides[stmt.tensor])])
        return self._b.call("opsmith_cuda_output", *head, strides, stmt.tensor.dtype.size)

    def _scratch(self, tensor: Tensor, size: Value) -> Value:
        return self._room(*self._rooms[tensor], size)

    def _room(self, address: Variable, capacity: Variable, size: Value) -> Value:
        """Scratch lasts as long as the call, so what a loop outgrows at least doubles."""
        with self._b.when(size > capacity.get()):
            capacity.set(maximum(size, 2 * capacity.get()))
            address.set(self._b.call("opsmith_cuda_scratch", self.frame.address, capacity.get()))
        return address.get()

    def in_parallel(self, stmt: s.Parallel, lanes: Lanes, run: object) -> None:
        assert isinstance(stmt, Launch)
        b, number, failures = self._b, len(self.routines), self._program.failures
        names = parameters_of(stmt, self._program.layouts)
        if len(names) > _MAX_NAMES:
            raise KernelError(f"a loop on a GPU uses at most {_MAX_NAMES} tensors and numbers")
        self.routines[f"opsmith_{self._name}_{number}"] = DeviceRoutine(stmt, names, self._program)
        checks = [each for each in walk.statements(stmt.body) if isinstance(each, s.Check)]
        for check in checks:
            failures.setdefault(check.failure, len(failures))
        values = max((len(check.values) for check in checks), default=0)
        blocks = lanes.value(stmt.count)
        self._stop_if(self.frame.queue != 0 if checks else self.frame.queue == REHEARSAL)
        with b.when(blocks > 0):
            report = self._report(stmt, values) if checks else 0
            words = [self._next_stage(), report, *(to_word(lanes.named(x)) for x in names)]
            how = "batch" if self._program.defers else "launch"
            self._require(how, number, blocks, self._record(words), len(words))
            if checks:
                self._require("check", report, values)

    def _report(self, launch: Launch, values: int) -> Value:
        size = self._b.value(report_words(values) * WORD)
        address = self._room(*self._rooms[launch.var], size)
        with self._b.when(address == 0, likely=False):
            self.fail(Failure(MemoryError, (f"there is no {self._MEMORY} left",), NOWHERE), ())
        self._require("clear", 0, address, size)
        return address

    def read(self, address: Value, size: int) -> Value:
        self._stop_if(self.frame.queue != 0)
        self._require("read", word := self._record([0]), address, size)
        return self._b.load(word)

    def _next_stage(self) -> Value:
        self._stage.set((stage := self._stage.get()) + 1)
        return stage

    def _stop_if(self, condition: Value) -> None:
        """A rehearsal ends before the device is used, and a list's call before it would wait."""
        with self._b.when(condition, likely=False):
            self.leave(Status.READY)

    def _require(self, name: str, *arguments: Operand) -> None:
        done = self._b.call(f"opsmith_cuda_{name}", self.frame.address, *arguments, returns=BOOL)
        with self._b.when(~done, likely=False):
            self.leave(Status.FAILED)


def _owner(stmt: s.Allocate | Launch) -> object:
    return stmt.tensor if isinstance(stmt, s.Allocate) else stmt.var


@dataclass(kw_only=True)
class _HostValues(Lanes):
    driver: _Driving

    def _loaded(self, cell: Load, whole: Expr) -> Value:
        address = self.named(cell.tensor) + self.value(self.layouts.offset(cell))
        return from_word(self.driver.read(address, cell.dtype.size), held_as(cell.dtype))
