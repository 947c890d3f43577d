"""A scheduled function to an LLVM module."""

from __future__ import annotations

from opsmith.analysis.layouts import Layouts
from opsmith.backends.conversions import held_as
from opsmith.backends.cpu.emitter import Emitter
from opsmith.backends.cpu.frame import ENTRY, Status
from opsmith.backends.cpu.lanes import Lanes
from opsmith.backends.cpu.routine import Program, Routine, from_word
from opsmith.backends.llvm.builder import Module
from opsmith.backends.llvm.records import WORD
from opsmith.backends.llvm.target import Target
from opsmith.ir import walk
from opsmith.ir.dtypes import I64
from opsmith.ir.source import Failure
from opsmith.ir.statements import GRAIN, THREADS, Function, Parallel
from opsmith.passes.knobs import set_knobs

_EARLY_GUARDS = 64
"""The rest are counted, because LLVM compares each condition with all that it knows to hold."""


def generate(function: Function, target: Target) -> tuple[Module, tuple[Failure, ...]]:
    """The module, and the failures that it reports by number."""
    function = set_knobs(function, {})
    module, body = Module(target), function.body
    at_once = [stmt for stmt in body if not (isinstance(stmt, Parallel) and stmt.deferrable)]
    defers = len(at_once) < len(body) and not walk.contains(at_once, Parallel)
    program = Program(Layouts(function), walk.returned(body), defers)
    with module.function(ENTRY, [I64, I64], I64) as b:
        lanes = Lanes(b, program.layouts, walk.stored(body) | walk.allocated(body), {})
        lanes.names[GRAIN] = b.load(b.symbol("opsmith_grain"))
        lanes.names[THREADS] = b.load(b.symbol("opsmith_thread_count"))
        enter(function, lanes)
        routine = Routine(program, b, b.args[1], 0)
        with routine.running(body):
            Emitter(routine, lanes, {}).run(body)
    return module, tuple(program.failures)


def enter(function: Function, lanes: Lanes) -> None:
    """Name the words of a call, and decline it unless the guards hold."""
    b = lanes.b
    for position, word in enumerate(function.words):
        lanes.names[word] = from_word(b.load(b.args[0], position * WORD), held_as(word.dtype))
    lanes.names |= {a.tensor: lanes.names[a.address] for a in function.arguments}
    for guard in function.guards[:_EARLY_GUARDS]:
        with b.when(~lanes.value(guard), likely=False):
            b.ret(Status.DECLINED)
    failing = ((~lanes.value(guard)).to(I64) for guard in function.guards[_EARLY_GUARDS:])
    with b.when(sum(failing, b.value(0)) != 0, likely=False):
        b.ret(Status.DECLINED)
