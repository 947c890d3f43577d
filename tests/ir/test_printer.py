from opsmith.ir.dtypes import F32
from opsmith.ir.expressions import ZERO, Load, Tensor, Var, cast, const
from opsmith.ir.printer import show
from opsmith.ir.statements import Assign, For, If, Let, Reduce, Store


def test_expressions_show_their_grouping():
    i, j = Var("i"), Var("j")
    assert show(cast((i + j) * j, F32)) == "float32((i + j) * j)"


def test_variables_of_one_name_are_told_apart():
    i, other = Var("i"), Var("i")
    assert show(i - other * i) == "i - (i'2 * i)"


def test_statements_read_like_python():
    a, i, s = Tensor("a", F32), Var("i"), Var("s", F32, mutable=True)
    cell = Load(a, (i,))
    branch = If(cell < 0, (Store(a, (i,), s), Assign(s, cell)), (Reduce(s, "add", cell),))
    assert show((Let(s, const(0, F32)), For(i, ZERO, Var("n"), (branch,), ()))).splitlines() == [
        "var s: float32 = 0.0",
        "for i in range(0, n):",
        "    if a[i] < 0.0:",
        "        a[i] = s",
        "        s = a[i]",
        "    else:",
        "        reduce s add a[i]",
    ]
