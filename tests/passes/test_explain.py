"""The loops that need no hint to be fast, and the reasons given for those that are not."""

import re

import numpy as np
import pytest

from opsmith import kernel

X = np.ones((130, 259), np.float32)


def elementwise(x, y):
    for i in grid(x.shape):
        y[i] = 2 * x[i] + 1


def conditional(x, y):
    for i in grid(x.shape):
        if x[i] > 0:
            y[i] = x[i]
        elif x[i] < -1:
            y[i] = 0


def maths(x, y):
    for i in grid(x.shape):
        y[i] = tanh(x[i]) * exp(-x[i]) + log(x[i])


def strided(x, y):
    for i in range(x.shape[0]):
        for j in range(x.shape[1] // 2):
            y[i, j] = x[i, 2 * j] - x[i, 2 * j + 1]


def stencil(x, y):
    for i in range(1, x.shape[0] - 1):
        for j in range(1, x.shape[1] - 1):
            y[i, j] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]


def total(x, y):
    s = 0.0
    for i in grid(x.shape):
        s += x[i]
    return s


def row_maxima(x, y):
    for i in range(x.shape[0]):
        m = x[i, 0]
        for j in range(x.shape[1]):
            m = max(m, x[i, j])
        y[i, 0] = m


def into_rows(x, y):
    for i, j in grid(x.shape):
        y[i, 0] += x[i, j]


def into_columns(x, y):
    for i, j in grid(x.shape):
        y[0, j] += x[i, j]


def under_wrong_hints(x, y):
    for i in serial(x.shape[0]):
        for j in reduce(x.shape[1]):
            y[i, j] = x[i, j]


FAST = [
    elementwise, conditional, maths, strided, stencil, total, row_maxima, into_rows, into_columns,
    under_wrong_hints,
]  # fmt: skip


@pytest.mark.parametrize(
    ("function", "x"),
    [*((f, X) for f in FAST), (elementwise, X[::-1, ::2]), (total, X.T)],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_vectorised_and_threaded(function, x):
    report = kernel(function).explain(x, np.empty_like(x))
    assert any(loop.vectorised for loop in report.loops), report
    assert any(loop.threaded for loop in report.loops), report
    assert "checks for errors" not in str(report)


def recurrence(x, k):
    for i in parallel(1, len(x)):
        x[i] += x[i - 1]


def carried(x, k):
    state = 0.0
    for i in vectorize(len(x)):
        state = state / 2 + x[i]
        x[i] = state


def scatter(x, k):
    for i in parallel(len(k)):
        x[k[i]] = i


def halving(x, k):
    while x[0] > 1:
        x[0] /= 2


@pytest.mark.parametrize(
    ("function", "reason"),
    [(recurrence, r"\bx\b"), (carried, "state"), (scatter, r"\bx\b"), (halving, "while loop")],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_a_loop_in_order_says_why(function, reason):
    report = kernel(function).explain(X[0], np.zeros(259, int))
    [loop] = report.loops
    assert not loop.vectorised
    assert not loop.threaded
    assert re.search(
        f"line {loop.span.line}: (for|while) .*in order: .*{reason}", str(report), re.S
    )


def test_an_overlap_changes_the_answer():
    a, shift = np.ones(1031), kernel(elementwise)
    assert shift.explain(a, a).loops[0].vectorised
    assert not shift.explain(a[:-1], a[1:]).loops[0].vectorised
