"""When something that a kernel captured changes, the next call sees it."""

import types

import numpy as np
import pytest
from language.agreement import check

from opsmith import kernel

K = 2


def test_globals_closures_and_attributes(monkeypatch):
    settings, module, local = types.SimpleNamespace(gain=1), types.ModuleType("module"), 0
    module.bias, weights, table = 0, [1, [2]], {"k": 0}

    @kernel
    def f(x):
        return x * K * settings.gain + module.bias + local + weights[-1][0] + table["k"]

    def agrees():
        for _ in range(2):
            check(f, 5, gives=f.function(5))

    agrees()
    for value in (3, 2, 2.0):
        monkeypatch.setitem(globals(), "K", value)
        agrees()
    for change in (
        lambda: setattr(settings, "gain", 7),
        lambda: setattr(module, "bias", 11),
        lambda: weights[1].insert(0, 13),
        lambda: weights.append((17,)),
        lambda: table.update(k=19),
    ):
        change()
        agrees()
    local = 23
    agrees()
    monkeypatch.delitem(globals(), "K")
    with pytest.raises(NameError, match="K is not defined"):
        f(5)


def test_helpers(monkeypatch):
    def helper(x, by=1, *, more=0):
        return abs(x) + by + more

    def other(x, by=1, *, more=0):
        return x * by * more

    @kernel
    def f(x):
        return helper(x)

    check(f, -5, gives=6)
    helper.__defaults__ = (2,)
    check(f, -5, gives=7)
    helper.__kwdefaults__["more"] = 10
    check(f, -5, gives=17)
    monkeypatch.setitem(globals(), "abs", lambda x: 0)
    check(f, -5, gives=12)
    helper.__code__ = other.__code__
    check(f, -5, gives=-100)
    helper = kernel(lambda x: x - 1)
    check(f, -5, gives=-6)


def test_arrays_are_read_by_reference():
    table = np.array([1, 2, 3])

    @kernel
    def last():
        table[0] += 1
        return table[-1]

    check(last, gives=np.int64(3))
    assert table[0] == 3
    table[2] = 9
    check(last, gives=np.int64(9))
    table.dtype = np.uint64
    check(last, gives=np.uint64(9))
    table = np.float32([1, 2, 3, 4])[::-1]
    check(last, gives=np.float32(1))


def test_closures_of_one_function_are_told_apart():
    def scaled(k):
        return kernel(lambda x: x * k)

    assert [repr(scaled(k)(1.0)) for k in (2, 3, 0.0, -0.0, 2)] == [
        "2.0",
        "3.0",
        "0.0",
        "-0.0",
        "2.0",
    ]


PROGRAM = """
import os, sys, numpy as np, opsmith, helpers
assert not {"llvmlite", "islpy", "ml_dtypes"} & set(sys.modules)
K = int(os.environ["K"])
@opsmith.kernel
def scale(a):
    out = output_tensor(a.shape, a.dtype)
    for i in range(len(a)):
        out[i] = helpers.combine(a[i], K)
    return out
result = scale(np.array([1, 2]))
compiler = {"islpy", "opsmith.passes", "opsmith.backends.llvm.builder", "opsmith.language.frontend"}
print(result, bool(compiler & set(sys.modules)))
"""


def test_the_cache_across_processes(run_python, tmp_path):
    def run(k, operator):
        (tmp_path / "helpers.py").write_text(f"def combine(x, k):\n    return x {operator} k\n")
        source = f"import sys; sys.dont_write_bytecode = True; sys.path[0] = {str(tmp_path)!r}"
        return run_python(f"{source}; import program", K=str(k))

    (tmp_path / "program.py").write_text(PROGRAM)
    assert run(2, "*") == "[2 4] True"
    assert run(3, "*") == "[3 6] True"
    assert run(2, "*") == "[2 4] False"
    assert run(2, "+") == "[3 4] True"


@pytest.mark.parametrize("damage", ["truncated", "not a folder"])
def test_a_bad_cache_costs_only_a_compile(damage, tmp_path, monkeypatch):
    def f(x):
        return x + 1

    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(folder := tmp_path / "cache"))
    if damage == "truncated":
        kernel(f)(1)
        entries = [path for path in folder.rglob("*") if path.is_file()]
        assert entries
        for path in entries:
            path.write_bytes(path.read_bytes()[:100])
    else:
        folder.write_text("")
    assert kernel(f)(1) == 2
