"""Random nests of branches, loops and helpers give names the same types and values both ways."""

import random
import runpy

import numpy as np
import pytest
from language.agreement import same

from opsmith import kernel

NAMES = "x", "y", "z"
ATOMS = *NAMES, *NAMES, "1", "100", "n", "u[n % 2]", "u[1]", "f[n % 2]", "True"


def expression(choose, depth=2):
    if depth == 0:
        return choose(ATOMS)
    x, y = expression(choose, depth - 1), expression(choose, depth - 1)
    forms = "{x}", "({x} + {y})", "max({x}, {y})", "({x} or {y})", "({x} if {c} else {y})"
    return choose((*forms, "helper({x}, {y})")).format(x=x, y=y, c=condition(choose))


def condition(choose):
    return choose(("n > 1", "n % 2", "x < y", "z > 150", "0 < y < 200", "not x", "1 > 2"))


def block(choose, depth, in_loop):
    lines = []
    for _ in range(choose((1, 2, 3))):
        kind = choose(("set", "swap", *(("if", "if", "for", "tuple", "while") if depth else ())))
        if kind == "set":
            lines.append(f"{choose(NAMES)} = {expression(choose)}")
        elif kind == "swap":
            lines.append(f"x, {choose(NAMES[1:])} = {choose(NAMES)}, {expression(choose, 1)}")
        else:
            lines += {
                "if": [f"if {condition(choose)}:"],
                "for": [f"for {choose(('_', 'z'))} in range(n):"],
                "tuple": [f"for {choose(NAMES)} in (2, u[0]):"],
                "while": [f"k{depth} = 0", f"while k{depth} < n:", f"    k{depth} += 1"],
            }[kind]
            lines += [f"    {line}" for line in block(choose, depth - 1, in_loop or kind != "if")]
            if choose((False, False, True)):
                lines += ["else:", *(f"    {line}" for line in block(choose, depth - 1, in_loop))]
    leave = choose(("return x, y, z", "", "", *(("break", "continue") * 2 if in_loop else ())))
    return lines + [f"if {condition(choose)}: {leave}"] * bool(leave)


def check_program(seed, path):
    lines = ["x, y, z = 0, 1, u[1]", *block(random.Random(seed).choice, 2, False), "return x, y, z"]
    helper = "def helper(p, q):\n    if p > q:\n        return q\n    return p + 1\n"
    path.write_text(helper + "def k(n, u, f):\n" + "".join(f"    {line}\n" for line in lines))
    compiled = kernel(runpy.run_path(str(path))["k"])
    for n in range(4):
        arguments = n, np.uint8([200, 90]), np.float32([0, 3])
        same(compiled(*arguments), compiled.interpret(*arguments), rtol=1e-6)


@pytest.mark.parametrize("seed", range(25))
def test_random_programs(seed, tmp_path):
    check_program(seed, tmp_path / "program.py")
