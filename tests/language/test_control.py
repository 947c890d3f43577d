"""Statements, helpers and tuples mean what they do in Python."""

import collections
import enum
import math
import sys

import numpy as np
import pytest
from language.agreement import check, check_like_python, check_raises

from opsmith import KernelError, kernel
from opsmith.language import Constant, allocate, grid, output_tensor

NUMBERS = [(n,) for n in (-3, 0, 1, 2, 7, 30)]


def test_ranges_with_start_and_step():
    @kernel
    def total(start, stop, step):
        s = 0
        for i in range(start, stop, step):
            s = s * 3 + i
        for i in reversed(range(start, stop, 2)):
            s = s * 3 + i
        for k, (i, j) in enumerate(zip(range(stop, start, -3), range(9), strict=False), 5):
            s += k * i - j
        return s, len(range(start, stop, step))

    check_like_python(total, (0, 10, 3), (10, 0, -3), (5, 5, 1), (-4, 9, 20), (3, 1, 1))
    check_raises(total, 0, 1, 0, error=ValueError, match="zero")


def test_break_continue_and_else():
    @kernel
    def search(n):
        found, steps = -1, 0
        for i in range(2, n):
            if i % 2 == 0:
                continue
            for j in range(3, i):
                steps += 1
                if i % j == 0:
                    break
            else:
                found = i
                if i > 20:
                    break
        else:
            steps += 1000
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            if n == 40:
                break
            if n % 5:
                continue
            steps += 1
        else:
            steps = -steps
        for k in (1, 2, 3):
            if k == found:
                break
            if k == n:
                continue
            steps += k
        else:
            steps *= 2
        return found, steps, n

    check_like_python(search, *NUMBERS)


def test_swaps_and_carried_tuples():
    @kernel
    def fibonacci(n):
        a, b = 0, 1
        pair = (1, 2)
        x = y = 3
        for _ in range(n):
            a, b = b, a + b
            pair = (pair[1], pair[0] + pair[1])
            old = x
            x = y + 1
            y = old
        first, *rest = a, b, x, y
        return first, rest[0], rest[-1], pair, (3, 1, 4)[n % 3]

    check_like_python(fibonacci, *NUMBERS)


def clipped(x, low=0, *, high=5):
    if x < low:
        return low
    for k in range(high):
        if k * k >= x:
            return k
    return high


def spread(*values, **options):
    return max(values) - min(values) + options["extra"]


def factorial(n):
    return 1 if n == 0 else n * factorial(n - 1)


def test_helpers_closures_and_comprehensions():
    @kernel
    def inner(n):
        return n + 1, n - 1

    @kernel
    def outer(n):
        def scaled(x, by=n):
            return x * by + offset

        def twice(f, x):
            return f(f(x))

        offset = 1
        before = scaled(2)
        offset = 10
        terms = [scaled(k) * w for k, w in enumerate((4, 5, 6)) if k != 1]
        pairs = tuple(i * j + n for i in range(3) for j in range(i))
        return (
            (clipped(n), clipped(n, 2, high=3), spread(n, *pairs, extra=1), factorial(5)),
            (before, twice(lambda x: x * n, 3), sum(terms), pairs, inner(n)),
            tuple(f(n) for f in (lambda x: x + 1, lambda x, y=2: x * y)),
            (any(p > 3 for p in pairs), all(p > 3 for p in pairs)),
        )

    check_like_python(outer, *NUMBERS)


def test_conditions():
    @kernel
    def tests(n):
        flag = n > 1
        return (
            (0 < n < 7, 0 <= n != 2 < 10 // n if n else False, not n, n and 5, n or 5),
            (n in (1, 7), n not in (1, 7), (n, 1) == (2, 1), (n, 1) != (2, 1), (n,) == (n, n)),
            (flag is True, flag is not False, n is None, n is not None),
        )

    check_like_python(tests, *NUMBERS)


def test_short_circuit_guards_a_subscript():
    @kernel
    def rises(a):
        count = 0
        for i in range(len(a) + 2):
            if i + 1 < len(a) and a[i + 1] > a[i]:
                count += 1
            count += 1 if i >= len(a) or a[i] > 2 else 0
        return count

    check_like_python(rises, (np.array([1, 3, 2, 5] * 9),), (np.zeros(0, int),))


def test_names_set_on_some_paths_only():
    @kernel
    def last(n):
        for i in range(n):
            if i % 3 == 1:
                seen = i * 0.5
        if n > 5:
            extra = 2
        return i, seen + (extra if n > 5 else 0)

    check_like_python(last, (2,), (30,))
    for n in (0, 1):
        check_raises(last, n, error=UnboundLocalError)


class Refused(Exception):
    pass


def test_assert_and_raise():
    @kernel
    def guarded(a, n):
        assert n != 1
        assert n != 2, f"n is {n}, shape {a.shape}, first {a[0]:.2f}"
        if n == 3:
            raise Refused("got " + str(a[0]))
        if n == 4:
            raise NotImplementedError
        return n

    a = np.float32([0.1, 2])
    check(guarded, a, 0, gives=0)
    check_raises(guarded, a, 1, error=AssertionError)
    check_raises(guarded, a, 2, error=AssertionError, match=r"n is 2, shape \(2,\), first 0.10")
    check_raises(guarded, a, 3, error=Refused, match=r"got 0.1\b")
    check_raises(guarded, a, 4, error=NotImplementedError)


def test_returns_differ_by_path():
    @kernel
    def pick(a, n):
        for i in range(n):
            n += 0
            if i == 5:
                n = a  # Not a number, on a path that leaves the loop.
                return n  # noqa: RET504
        if n == 0:
            return None
        if n == 1:
            return output_tensor((n + 1,), "int8"), 2.5
        return a[0]

    a = np.float32([3])
    check(pick, a, 0, gives=None)
    check(pick, a, 1, gives=(np.int8([0, 0]), 2.5))
    check(pick, a, 2, gives=np.float32(3))
    assert pick(a, 9) is a
    assert pick.interpret(a, 9) is a


def test_short_constant_ranges_unroll_when_they_must():
    @kernel
    def shapes(tensors, axis: Constant):
        kept = ()
        for d in range(tensors[0].ndim):
            if d != axis:
                kept += (tensors[0].shape[d],)
        s = 0
        for t in range(len(tensors)):
            for i in grid(tensors[t].shape):
                s += tensors[t][i]
        return kept, s

    tensors = np.ones((2, 3, 4), np.float32), np.ones(5, np.float32)
    check(shapes, tensors, 1, gives=((2, 4), np.float32(29)))


def test_a_row_unpacks_into_names():
    @kernel
    def grey(image):
        out = output_tensor(len(image), image.dtype)
        for i, (r, g, b) in enumerate(image):
            out[i] = r + 2 * g + b
        return out

    image = np.arange(111).reshape(37, 3)
    check(grey, image, gives=image @ [1, 2, 1])
    check_raises(grey, np.ones((2, 4), int), error=ValueError, match="unpack")


def test_ranges_and_slices_made_in_a_helper_that_may_fail():
    def rows(a, n):
        if n < 0:
            raise ValueError("negative")
        return enumerate(a[n * a[0, 0]]), slice(a[0, 0], n)

    @kernel
    def total(a, n):
        items, part = rows(a, n)
        s = a[0, 0]
        for k, x in items:
            s += k * x
        for x in a[1, part]:
            s += x
        return s

    check_like_python(total, (np.arange(1, 13).reshape(3, 4), 2))


class Mode(enum.Enum):
    UP = 1
    DOWN = 2


Window = collections.namedtuple("Window", "low high")
WINDOW, STEPS, SETTINGS = Window(1, 2.5), range(1, 8, 3), {"gain": 3, 4: (1, 2)}


def test_captured_values_and_compiled_in_arguments():
    @kernel
    def mixed(x, mode, name, f, nothing=None):
        s = WINDOW.high * SETTINGS["gain"] + SETTINGS[4][1] + math.pi
        for k in STEPS:
            s += k
        if mode is Mode.UP and name.startswith("a") and nothing is None:
            s += f(x)
        return s

    check_like_python(mixed, (2.0, Mode.UP, "ab", math.sqrt), (2.0, Mode.DOWN, "ab", clipped))


def test_scratch_is_zero_in_each_iteration(thread_count):
    @kernel
    def rows(a):
        out = output_tensor(a.shape[0], a.dtype)
        for i in range(a.shape[0]):
            scratch = allocate((3,), a.dtype, "local")
            for j in range(a.shape[1]):
                scratch[j % 3] += a[i, j]
            out[i] += scratch[0] - scratch[2]
        return out

    a = np.arange(37 * 7).reshape(37, 7)
    check(rows, a, gives=a[:, ::3].sum(1) - a[:, 2::3].sum(1))


def test_print_and_the_debugger_work_when_interpreting(capsys, monkeypatch):
    @kernel
    def noisy(a):
        for i in range(len(a)):
            x = a[i, 0] * 2
            print(i, x, f"{x:.2f}", a[i, ::-1], a.shape, a.dtype)
        breakpoint()

    seen = []
    monkeypatch.setattr("sys.breakpointhook", lambda: seen.append(sys._getframe(1).f_locals["x"]))
    noisy.interpret(np.float32([[0.1, 2]]))
    assert capsys.readouterr().out == "0 0.2 0.20 [2.  0.1] (1, 2) float32\n"
    assert list(map(str, seen)) == ["0.2"]
    with pytest.raises(KernelError, match="interpret"):
        noisy(np.float32([[0.1, 2]]))


def test_pdb_steps_through_the_source(run_python, tmp_path):
    (tmp_path / "debugged.py").write_text(
        "import pdb, opsmith\n"
        "@opsmith.kernel\n"
        "def k(a):\n"
        "    pdb.set_trace()\n"
        "    x = a[1] + 40\n"
        "    return x\n"
    )
    printed = run_python(f"""
        import io, runpy, sys, numpy
        sys.stdin = io.StringIO("until 6\\np x, a[0] + 1\\nc\\n")
        runpy.run_path({str(tmp_path / "debugged.py")!r})["k"].interpret(numpy.arange(3))
    """)
    assert "-> return x" in printed
    assert "(41, 1)" in printed


def test_a_cell_as_the_target_of_a_loop():
    @kernel
    def last(a, cell):
        for cell[0] in a:
            pass
        return cell

    check(last, np.arange(4), np.zeros(1, int), gives=np.array([3]))
