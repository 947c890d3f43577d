"""A scheduled function to two modules: the device's kernels, and the host's code that runs them."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opsmith.analysis.layouts import Layouts
from opsmith.backends.conversions import held_as
from opsmith.backends.cpu import routine
from opsmith.backends.cpu.emitter import Emitter
from opsmith.backends.cpu.frame import ENTRY, Status
from opsmith.backends.cpu.lanes import Lanes
from opsmith.backends.cpu.routine import Routine, from_word, to_word
from opsmith.backends.cuda import hardware
from opsmith.backends.cuda import program as p
from opsmith.backends.cuda.device import DeviceRoutine, parameters_of
from opsmith.backends.llvm import machine
from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import WORD
from opsmith.backends.llvm.target import host
from opsmith.backends.llvm.values import Operand, Value
from opsmith.ir import statements as s
from opsmith.ir import walk
from opsmith.ir.dtypes import I64
from opsmith.ir.expressions import ZERO, Expr, Load, Tensor
from opsmith.ir.gpu import Launch
from opsmith.ir.source import Failure
from opsmith.language.errors import KernelError

_MAX_PARAMETERS = 4096 // WORD


class Generated(NamedTuple):
    host: Module
    program: p.Program
    failures: tuple[Failure, ...]


def generate(function: s.Function, target: str) -> Generated:
    module, device, body = Module(host()), hardware.new_module(target), function.body
    shared = routine.Program(Layouts(function), walk.returned(body), defers=False)
    with module.function(ENTRY, [I64] * 3, I64) as b:
        requests = _Requests(shared, b, function.name)
        lanes = _HostValues(b, shared.layouts, set(), {}, requests=requests)
        for position, word in enumerate(function.words):
            lanes.names[word] = from_word(b.load(b.args[0], position * WORD), held_as(word.dtype))
        lanes.names |= {a.tensor: lanes.names[a.address] for a in function.arguments}
        for guard in function.guards:
            with b.when(~lanes.value(guard), likely=False):
                b.ret(Status.DECLINED)
        with requests.running(()):
            Emitter(requests, lanes, {}).run(body)
    for name, each in requests.routines.items():
        with hardware.kernel(device, name, 1 + len(each.names)) as b:
            each.emit(b, b.args, hardware.block_in_launch(b))
    program = p.Program(
        machine.assembly(device), tuple(requests.made), pickle.dumps(requests.routines)
    )
    return Generated(module, program, tuple(shared.failures))


class _Requests(Routine):
    def __init__(self, program: routine.Program, b: Builder, name: str) -> None:
        super().__init__(program, b, b.args[1], 0)
        self._name = "".join(filter(str.isalnum, name.encode("ascii", "ignore").decode()))
        self.made: list[p.Request] = []
        self.routines: dict[str, DeviceRoutine] = {}

    def ask(self, request: p.Request, words: Sequence[Operand]) -> Value:
        """Gives the second word of the record, and stops unless the reply in the first is yes."""
        b, (_, session, answer) = self._b, self._b.args
        record = self._record([0, *(words or [0])])
        b.run(answer, session, len(self.made), record)
        self.made.append(request)
        with b.when(b.load(record) == 0, likely=False):
            self.leave(Status.FAILED)
        return b.load(record, WORD)

    def fail(self, failure: Failure, values: Sequence[Value]) -> None:
        self.ask(p.Failing(self._number(failure), len(values)), [*map(to_word, values)])

    def finish(self, stmt: s.Return, lanes: Lanes) -> None:
        self.ask(p.Returning(self._result(stmt.result)), ())
        self.leave(Status.DONE)

    def allocate(self, stmt: s.Allocate, lanes: Lanes) -> None:
        tensor, program = stmt.tensor, self._program
        cleared = stmt.written != tuple((ZERO, extent) for extent in stmt.shape)
        layout = tensor.dtype, program.layouts.orders[tensor]
        request = p.Allocation(tensor.name, *layout, tensor in program.outputs, cleared, stmt.span)
        program.slots[tensor] = len(self.made)
        lanes.names[tensor] = self.ask(request, [*map(lanes.value, stmt.shape)])

    def in_parallel(self, stmt: s.Parallel, lanes: Lanes, run: object) -> None:
        assert isinstance(stmt, Launch)
        names = parameters_of(stmt, self._program.layouts)
        if len(names) >= _MAX_PARAMETERS:
            raise KernelError(f"a loop on a GPU uses under {_MAX_PARAMETERS} tensors and numbers")
        checks = [each for each in walk.statements(stmt.body) if isinstance(each, s.Check)]
        for check in checks:
            self._number(check.failure)
        report = max((1 + p.PIECES * len(check.values) for check in checks), default=0)
        name = f"opsmith_{self._name}_{len(self.routines)}"
        self.routines[name] = DeviceRoutine(stmt, names, self._program)
        words: list[Operand] = [lanes.value(stmt.count), 0]
        words += (to_word(lanes.named(each)) for each in names)
        self.ask(p.Launching(name, 1 + len(names), report), words)

    def _number(self, failure: Failure) -> int:
        return self._program.failures.setdefault(failure, len(self._program.failures))

    def _result(self, result: s.Result) -> object:
        match result:
            case Tensor():
                return p.Made(self._program.slots[result])
            case s.ArgumentResult(position):
                return p.Passed(position)
            case s.TupleResult(items):
                return tuple(map(self._result, items))
        return None


@dataclass(kw_only=True)
class _HostValues(Lanes):
    requests: _Requests

    def _computed(self, expr: Expr, part: Callable[[Expr], Value], first_lane: bool) -> Value:
        if not isinstance(expr, Load):
            return super()._computed(expr, part, first_lane)
        address = self.named(expr.tensor) + part(self.layouts.offset(expr))
        word = self.requests.ask(p.Reading(expr.dtype.size), [address])
        return from_word(word, held_as(expr.dtype))
