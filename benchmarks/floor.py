"""The memory floor: the best rates at which any tool here reads and copies 256 MB in place.

Prints the seconds per byte read and per byte copied, for `numba` or `opsmith`.
"""

import sys
from functools import partial

import numpy as np
from worker import seconds

outer = range


def read(a, b):
    total = np.float32(0)
    for i in outer(a.shape[0]):
        total += a[i]
    return total


def copy(a, b):
    for i in outer(a.shape[0]):
        b[i] = a[i]


if __name__ == "__main__":
    if sys.argv[1] == "numba":
        import numba

        outer, compiled = numba.prange, numba.njit(parallel=True, fastmath=True)
    else:
        from opsmith import kernel as compiled
    a, b = np.ones(1 << 26, np.float32), np.ones(1 << 26, np.float32)
    for function in (read, copy):
        (call := partial(compiled(function), a, b))()
        print(min(seconds(call) for _ in range(3)) / a.nbytes)
