"""Kernels in the style of the Hybrid DSL, whose intrinsics are not imported."""

import numpy as np
from language.agreement import check

from opsmith import kernel

RANDOM = np.random.default_rng(0)


def test_every_kind_of_loop_in_a_blocked_product(thread_count):
    @kernel
    def product(a, b):
        """Adds into an output that was never set."""
        c = output_tensor((a.shape[0], *b.shape[1:]), dtype="int64")
        with attr("pipeline", 1):
            for block in parallel(ceil_div(a.shape[0], 4)):
                for k in reduce(a.shape[1]):
                    for j in serial(b.shape[-1]):
                        for i in vectorize(block * 4, min(block * 4 + 4, len(a))):
                            with block_realize(c):
                                c[i, j] = c[i, j] + a[i, k] * b[k, j]
        return c

    a, b = RANDOM.integers(-9, 9, (7, 5)), RANDOM.integers(-9, 9, (5, 19))
    check(product, a, b, gives=a @ b)
    assert "output_tensor" not in globals()


def test_a_grid_variable_whole_and_in_parts():
    @kernel
    def outputs(a):
        rows = output_tensor(a.shape[:-1], a.dtype)
        turned = output_tensor(a.shape[::-1], "float32")
        for i in grid(a.shape):
            rows[i[:-1]] += a[i]
            turned[i[2], i[1], i[0]] = float32(a[i]) if i[0] > 0 or i[1] > 0 else -1
        for i, j in grid(a.shape[0:2]):
            rows[i, j] *= 2
        return rows, turned

    a = RANDOM.integers(0, 9, (2, 3, 19))
    turned = a.T.astype(np.float32)
    turned[:, 0, 0] = -1
    check(outputs, a, gives=(a.sum(-1) * 2, turned))


def test_lu_and_a_triangular_solve_in_place(thread_count):
    @kernel
    def solve(a, b):
        n = a.shape[0]
        row = allocate((n,), a.dtype, "local")
        for k in range(n):
            for j in range(k + 1, n):
                row[j] = a[k, j]
            for i in parallel(k + 1, n):
                a[i, k] /= a[k, k]
                b[i] -= a[i, k] * b[k]
                for j in vectorize(k + 1, n):
                    a[i, j] -= a[i, k] * row[j]
        for i in range(n - 1, -1, -1):
            rest = b[i]
            for j in range(i + 1, n):
                rest -= a[i, j] * b[j]
            b[i] = rest / a[i, i]
        return b

    a, b = RANDOM.random((19, 19)) + 19 * np.eye(19), RANDOM.random(19)
    for run in (solve, solve.interpret):
        x = b.copy()
        assert run(a.copy(), x) is x
        np.testing.assert_allclose(a @ x, b, rtol=1e-11)
