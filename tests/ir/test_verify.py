import pytest

from opsmith.ir.dtypes import F16, F32, I64
from opsmith.ir.expressions import ONE, TRUE, ZERO, Load, Op, Tensor, Var, const
from opsmith.ir.statements import (
    Argument,
    Assign,
    Block,
    Exit,
    For,
    Function,
    If,
    Label,
    Let,
    Parallel,
    Store,
)
from opsmith.ir.verify import InvalidIR, verify

a, address, n = Tensor("a", F32), Var("address"), Var("n")
i, count, end = Var("i"), Var("count", mutable=True), Label()
HALF, REAL = const(1, F16), const(1, F32)


def function(*body):
    return Function("f", (address, n), (Argument(a, address, (n,), (const(4),)),), (), body)


def test_a_valid_function_passes():
    loop = For(i, ZERO, n, (Store(a, (i,), REAL), Assign(count, count + 1), Exit(end)), ())
    assert verify(function(Let(count, ZERO), Block(end, (loop,)))) is None


@pytest.mark.parametrize(
    ("problem", "body"),
    [
        ("variable out of scope", [If(TRUE, (Let(i, ONE),)), Let(count, i)]),
        ("tensor out of scope", [Let(i, Load(Tensor("b", I64), ()))]),
        ("defined twice", [Let(i, ONE), For(i, ZERO, n, (), ())]),
        ("subscript is not int64", [Store(a, (REAL,), REAL)]),
        ("unknown operation", [Let(i, Op("frobnicate", (n,), I64))]),
        ("mixed operand types", [Let(i, Op("add", (REAL, n), I64))]),
        ("bad type", [Let(i, Op("lt", (n, n), I64))]),
        ("half-precision", [Let(Var("h", F16), Op("add", (HALF, HALF), F16))]),
        ("ill-formed.*\nlet i", [Let(i, REAL)]),
        ("ill-formed.*\ni = 0", [Let(i, ONE), Assign(i, ZERO)]),
        ("ill-formed.*\na", [Store(a, (ZERO,), ONE)]),
        ("ill-formed.*\nif", [If(n, ())]),
        ("ill-formed.*\nexit", [Exit(end)]),
        (
            "ill-formed.*\nfor i in parallel",
            [Let(count, ZERO), Parallel(i, n, (Assign(count, i),))],
        ),
    ],
)
def test_each_rule(problem, body):
    with pytest.raises(InvalidIR, match=problem):
        verify(function(*body))
