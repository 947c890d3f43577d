"""A mistake gives the cause, the fix and the place, and nothing of the compiler."""

import re
import runpy
import textwrap
import traceback

import numpy as np
import pytest

from opsmith import KernelError, kernel

PRELUDE = """\
import math, numpy as np
TABLE = {"k": 1}
LONG = list(range(2000))
def forever(x):
    return forever(x + 1)
def sometimes(x):
    if x > 0:
        return x
def generate(x):
    yield x
def k(a, n):
"""

# The body of a kernel, what its error says, and what is underlined.
MISTAKES = [
    ("return a[[0, 1]]", "a list cannot be a subscript", "a[[0, 1]]"),
    ("return np.ones(3)", "cannot be called in a kernel", "np.ones(3)"),
    ("c = output_tensor(a.shape)", "as output_tensor(shape, dtype)", "output_tensor(a.shape)"),
    ("allocate(a.shape, dtyp='int8')", "call it as allocate(", "allocate(a.shape, dtyp='int8')"),
    ("output_tensor(3, 'float31')", "is not a dtype", "output_tensor(3, 'float31')"),
    ("output_tensor(a, a.dtype)", "a shape is a tuple", "output_tensor(a, a.dtype)"),
    ("output_tensor(n / 2, a.dtype)", "convert it with int()", "output_tensor(n / 2, a.dtype)"),
    ("return sqr(n)", "did you mean sqrt", "sqr"),
    ("total = 1\nreturn totl", "did you mean total", "totl"),
    ("x = y\ny = 1", "read before it is assigned", "y"),
    ("return a[0, 0, 0]", "too many subscripts", "a[0, 0, 0]"),
    ("return a[0][0][0]", "cannot be indexed", "a[0][0][0]"),
    ("return a[..., ...]", "at most one", "a[..., ...]"),
    ("return a[0, n / 2]", "convert it with int()", "a[0, n / 2]"),
    ("return a[0, 2**70]", "fit in 64 bits", "a[0, 2**70]"),
    ("return a[0, ::n][0]", "must be a constant", "a[0, ::n]"),
    ("return a.shape[2]", "out of range for a tuple of 2", "a.shape[2]"),
    ("a[0] = 1", "a subscript for every axis", "a[0]"),
    ("a += 1", "one cell at a time", "a += 1"),
    ("return a + a", "one cell at a time", "a + a"),
    ("return 1 if a else 0", "one cell at a time", "a"),
    ("return a.sum()", "no attribute sum", "a.sum"),
    ("return a[0]", "copy it to an output", "return a[0]"),
    ("return 'text'", "returns tensors and numbers", "return 'text'"),
    ("return np.sum(a)", "cannot be called in a kernel", "np.sum(a)"),
    ("return math.nothing", "no attribute 'nothing'", "math.nothing"),
    ("return n(1)", "cannot be called", "n(1)"),
    ("return n + 'x'", "a number and 'str'", "n + 'x'"),
    ("return n + math", "a Python object", "n + math"),
    ("return a[0, 0] & 1", "bit operations need integers", "a[0, 0] & 1"),
    ("return n is a[0, 0]", "use ==", "n is a[0, 0]"),
    ("return TABLE['j']", "has no key 'j'", "TABLE['j']"),
    ("return LONG[n]", "make it a NumPy array", "LONG"),
    ("for i in n:\n    pass", "use range()", "n"),
    ("for i in range(0.5):\n    pass", "convert it with int()", "range(0.5)"),
    ("x, y = n", "cannot unpack", "x, y"),
    ("x, y, z = a.shape", "cannot unpack 2 values into 3", "x, y, z"),
    ("t = [0, 0]\nt[0] = 1", "allocate(shape, dtype)", "t[0]"),
    ("t = []\nt.append(1)", "allocate(shape, dtype)", "t.append"),
    ("return sum(x for x in a[0])", "write a for loop", "(x for x in a[0])"),
    ("return [x for x in (1, 2) if x > n]", "must be a constant", "x > n"),
    ("r = a[0]\nif n:\n    r = a[1]\nreturn r[0]", "only numbers", "r"),
    ("return forever(n)", "cannot recurse", "forever(n)"),
    ("return sometimes(n)", "end in a `return`", "sometimes(n)"),
    ("return generate(n)", "is a generator", "generate(n)"),
    ("return sometimes(n, n)", "call it as sometimes(x)", "sometimes(n, n)"),
    ("return sometimes(**'x')", "own **kwargs", "sometimes(**'x')"),
    ("str(n, 'ascii')", "cannot be called", "str(n, 'ascii')"),
    ("import os", "import at the top", "import os"),
    ("try:\n    pass\nfinally:\n    pass", "with `if`", "try:"),
    ("return a @ a", "product as loops", "a @ a"),
    ("return {1: 2}", "use a tuple", "{1: 2}"),
    ("return 1j", "complex is not supported", "1j"),
    ("with a:\n    pass", "takes only attr", "with a:"),
    ("raise 3", "only an exception", "raise 3"),
    ("'文字'; return '名' + n", "str", "'名' + n"),
]  # fmt: skip


@pytest.mark.parametrize(("body", "says", "marked"), MISTAKES, ids=[m[0] for m in MISTAKES])
def test_mistake(body, says, marked, tmp_path):
    path = tmp_path / "mistaken.py"
    path.write_text(PRELUDE + textwrap.indent(body, "    "), encoding="utf-8")
    mistaken = kernel(runpy.run_path(str(path))["k"])
    for run in (mistaken, mistaken.interpret):
        with pytest.raises(KernelError, match=re.escape(says)) as caught:
            run(np.ones((2, 2)), 1)
        span = caught.value.spans[-1]
        line = path.read_bytes().splitlines()[span.line - 1]
        assert line[span.start : span.end].decode() == marked
        shown = "".join(traceback.format_exception(caught.value))
        assert f'File "{path}", line {span.line}' in shown
        assert shown.rstrip().endswith("^")
        assert len(traceback.extract_tb(caught.value.__traceback__)) <= 2
        assert not re.search("Scalar|View|Captured|Space|During handling", shown)


def test_what_cannot_be_a_kernel():
    def generator(a):
        yield a

    for thing in (len, 3, generator, lambda **options: 0):
        with pytest.raises(TypeError, match="kernel"):
            kernel(thing)
