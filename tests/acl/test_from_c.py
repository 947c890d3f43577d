"""One C program, built with pkg-config's flags and run with an empty environment."""

import os
import shlex
from pathlib import Path

import pytest

NULL, INVALID, TILING = 161001, 161002, 561002

REFUSED = {
    "nonzero null self": (NULL, "self is a null"),
    "nonzero null out": (NULL, "out is a null"),
    "nonzero dtype": (INVALID, "self has dtype uint32"),
    "nonzero out dtype": (INVALID, "out has dtype int32"),
    "nonzero out size": (INVALID, "out has shape (3, 2)"),
    "null size": (NULL, "workspaceSize is a null"),
    "mrgba null rgb": (NULL, "rgb is a null"),
    "mrgba null alpha": (NULL, "alpha is a null"),
    "mrgba null dst": (NULL, "dst is a null"),
    "mrgba rgb dtype": (INVALID, "rgb has dtype float32"),
    "mrgba alpha dtype": (INVALID, "alpha has dtype int8"),
    "mrgba dst dtype": (INVALID, "dst has dtype float32"),
    "mrgba rgb channels": (INVALID, "rgb has shape (4, 4)"),
    "mrgba alpha channels": (INVALID, "alpha has shape (4, 3)"),
    "mrgba alpha broadcast": (INVALID, "alpha has shape (5, 1)"),
    "mrgba dst shape": (INVALID, "dst has shape (5, 3)"),
    "mrgba rgb strided": (INVALID, "rgb must be contiguous"),
    "mrgba alpha strided": (INVALID, "alpha must be contiguous"),
    "mrgba dst strided": (INVALID, "dst must be contiguous"),
    "div null x": (NULL, "x is a null"),
    "div null scalar": (NULL, "scalar is a null"),
    "div null out": (NULL, "out is a null"),
    "div x dtype": (INVALID, "x[0] has dtype float64"),
    "div scalar dtype": (INVALID, "scalar has dtype bfloat16"),
    "div scalar unsuited": (INVALID, "scalar has dtype float32, but x of float16"),
    "div out dtype": (INVALID, "out[0] has dtype int32"),
    "div dtypes differ": (INVALID, "out[0] has dtype float16, but x[0] has float32"),
    "div out small": (TILING, "out[1] has shape (2,)"),
    "div lengths": (TILING, "out has 1 items, but x has 2"),
    "div x rank": (TILING, "x[0] has 9 axes"),
    "div out rank": (TILING, "out[0] has 9 axes"),
    "div x mixed": (TILING, "x[1] has dtype float16"),
    "div out mixed": (TILING, "out[1] has dtype float16"),
    "div two scalars": (TILING, "scalar has shape (2,)"),
    "div empty scalar": (TILING, "scalar has shape (0,)"),
    "spent": (200005, "executor is spent"),
    "small workspace": (INVALID, "workspaceSize is 95, but the first phase asked for 96"),
    "no device": (107002, "this thread has no device"),
    "null extents": (1, "viewDims is a null"),
    "double free": (100000, "devPtr was freed before"),
}
QUIET = {"second init": 100002}
RIGHT = {
    "nonzero": "0 1 1 0",
    "div": "0 1.5 3 0",
    "mrgba": "101 130 0 1 2 3",
    "echo": "1.5 -2 3 4 5.5 1 0 -7 8.25 9.5 1 1",
    "threads": "",
    "memory info": "",
    "granularity": "",
    "soc": "Ascend910B3",
    "destroy after reset": "",
}


@pytest.fixture(scope="module")
def outcome(sdk, command, tmp_path_factory):
    program, source = tmp_path_factory.mktemp("c") / "cases", Path(__file__).with_name("cases.c")
    search = os.environ | {"PKG_CONFIG_PATH": str(sdk / "lib64/pkgconfig")}
    # pkg-config escapes each byte of a character by itself.
    printed = command("pkg-config", "--cflags", "--libs", "ascendcl", env=search, encoding="latin1")
    flags = [word.encode("latin1") for word in shlex.split(printed[1])]
    flags += ["-lnnopbase", "-lopapi", "-lacl_op_compiler", "-pthread"]
    strictly = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
    assert command("cc", *strictly, source, "-o", program, *flags) == (0, "", "")
    status, printed, errors = command(
        program, env={"OPSMITH_CACHE_DIR": os.environ["OPSMITH_CACHE_DIR"]}
    )
    assert status == 0, errors
    rows = (line.split("\t") for line in printed.splitlines())
    return {name: (int(code), text.strip()) for name, code, text in rows}, errors.splitlines()


def test_every_case(outcome):
    cases, errors = outcome
    assert cases.keys() == {*REFUSED, *QUIET, *RIGHT}
    for name, (status, cause) in REFUSED.items():
        assert cases[name][0] == status, name
        assert cases[name][1].partition(": ")[2].startswith(cause), name
    assert {name: cases[name][0] for name in QUIET} == QUIET
    assert {name: cases[name] for name in RIGHT} == {name: (0, x) for name, x in RIGHT.items()}

    *lines, leaks = errors
    said = sorted(f"opsmith: {cases[name][1]}" for name in REFUSED)
    assert sorted(line.rpartition(" [")[0] for line in lines) == said
    assert leaks.startswith("opsmith: exit: never released: ")
    assert "1 aclIntArray" in leaks
    assert "aclrtStream" not in leaks
