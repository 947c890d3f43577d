"""Kernels work up to each stated limit, and are refused clearly past it."""

import textwrap
from random import Random

import numpy as np
import pytest
from language import mutants
from language.agreement import check
from passes.programs import define

from opsmith import KernelError, kernel
from opsmith.language import code


def program(*lines):
    return kernel(define("def program(a):\n" + textwrap.indent("\n".join(lines), "    ")))


def terms(count):
    return "return " + " + ".join(["a[0]"] * count)


def branches(count):
    return "if a[0] < 0: return 0\n" + "".join(
        f"elif a[0] < {n}: return {n}\n" for n in range(count)
    )


def test_as_many_nested_loops_as_python_allows():
    loops = [" " * depth + f"for i{depth} in range(len(a)):" for depth in range(20)]
    check(program("s = 0", *loops, " " * 20 + "s += 1", "return s"), np.ones(1), gives=1)


def test_a_great_many_totals_in_one_loop():
    names = [f"s{n}" for n in range(70)]
    adding = (f"    {name} ^= a[i] * {n}" for n, name in enumerate(names))
    lines = " = ".join([*names, "0"]), "for i in range(len(a)):", *adding
    expected = np.bitwise_xor.reduce(np.outer(range(70), range(99)), 1)
    assert program(*lines, "return " + ", ".join(names))(np.arange(99)) == tuple(expected)


def test_a_great_many_subscripts_outside_loops():
    cells = program(*(f"a[{n}] = {n}" for n in range(220)))
    cells(a := np.zeros(220))
    assert a.tolist() == [*range(220)]
    with pytest.raises(IndexError, match="219"):
        cells(a[:219])


def test_long_expressions_and_chains_of_branches():
    check(program(terms(100)), np.ones(1), gives=np.float64(100))
    check(program(branches(64)), np.array([62.5]), gives=63)


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("for i in grid(a.shape * 81): pass", "more than 80 deep"),
        ("for i in grid(a.shape * 64):\n for j in grid(a.shape * 17): pass", "more than 80 deep"),
        ("allocate(a.shape * 65, 'int8')", "at most 64 axes"),
        ("t = (0,) * 2**40", "more than 65536 items"),
        ("t = [0 for i in range(999) for j in range(999) for k in range(999)]", "statements"),
        (terms(900), "nested too deeply"),
        (branches(300), "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_past_a_limit(body, says, monkeypatch):
    monkeypatch.setattr(code, "MAX_STATEMENTS", 3000)
    refused = program(body)
    for run in (refused, refused.interpret):
        with pytest.raises(KernelError, match=says):
            run(np.ones(1))


def test_a_depth_that_only_later_stages_cannot_walk_is_refused_too():
    with pytest.raises(KernelError, match="nested too deeply"):
        program("for i in range(len(a)):", " a[i] = " + " + ".join(["a[i] * 3"] * 290))(np.ones(9))


def test_mutated_source_is_refused_or_agrees_with_the_interpreter():
    assert {mutants.check(Random(seed)) for seed in range(60)} >= {"refused", "compiled"}
