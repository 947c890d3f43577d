"""Arguments that share memory behave as in the loops, whatever code earlier calls left behind."""

import numpy as np
import pytest

from opsmith import kernel


@kernel
def mix(x, y):
    for i in range(len(y)):
        y[i] = x[i] * 3 + 1


@kernel
def row_sums(x, y):
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            y[i] += x[i, j]


def square(a):
    return a[: 37 * 37].reshape(37, 37)


CALLS = {
    "apart": (mix, lambda a: (a[:1031], a[1031:])),
    "by one cell": (mix, lambda a: (a[:1031], a[1030:-1])),
    "the same": (mix, lambda a: (a, a)),
    "ahead": (mix, lambda a: (a[5:], a[:-5])),
    "behind": (mix, lambda a: (a[:-5], a[5:])),
    "reversed": (mix, lambda a: (a[::-1], a)),
    "interleaved": (mix, lambda a: (a[::2], a[1::2])),
    "interleaved, behind": (mix, lambda a: (a[:-2:2], a[2::2])),
    "another dtype": (mix, lambda a: (a.view(np.int32), a)),
    "a sum into a row": (row_sums, lambda a: (square(a), square(a)[5])),
    "a sum into a column": (row_sums, lambda a: (square(a), square(a)[:, 5])),
}


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("name", CALLS)
def test_as_in_the_loops(name, thread_count):
    compiled, arrange = CALLS[name]
    found, expected = np.arange(2062), np.arange(2062)
    compiled(*(x.copy() for x in arrange(found)))
    compiled(*arrange(found))
    compiled.function(*arrange(expected))
    np.testing.assert_array_equal(found, expected)
