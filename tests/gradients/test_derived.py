import math

import ml_dtypes
import numpy as np
import pytest
from gradients import kernels, smooth
from gradients.differences import check

import opsmith
from opsmith.language import intrinsics

ALL = "x", "weight", "bias"


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


CASES = {
    "softmax": (normal(3, 21),),
    "layer_norm": (normal(3, 21), normal(21), normal(21, seed=1), 0.1),
    "matmul": (normal(3, 4), normal(4, 5)),
    "laplacian": (normal(5, 21),),
    "correlate": (normal(7, 21), normal(2, 3)),
    "embed": (normal(4, 3), np.array([1, 1, -1, 0])),
    "potential": (normal(5), normal(5, seed=1)),
    "attention": (normal(3, 4), normal(5, 4), normal(5, 2)),
    "scan": (normal(3, 5), normal(3, 5, seed=1)),
    "recurrent": (normal(4, 3), normal(3, 3)),
    "solve_lower": (normal(4, 4), normal(4)),
    "column_maxima": (normal(4, 3),),
    "newton": (normal(5),),
    "median": (normal(7),),
}


@pytest.mark.parametrize("name", CASES)
def test_kernels_agree_with_finite_differences(name):
    check(getattr(kernels, name), *CASES[name])


@pytest.mark.parametrize("seed", range(1, 5))
def test_generated_programs_agree_with_finite_differences(seed, tmp_path):
    check(opsmith.kernel(smooth.Program(seed).function(tmp_path)), *smooth.arguments(seed))


def test_edge_shapes_of_stencils():
    check(kernels.laplacian, normal(2, 21))
    check(kernels.laplacian, normal(0, 21))
    check(kernels.correlate, normal(7, 21), normal(6, 20))


UNARY = (
    "sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p reciprocal sigmoid sin cos tan asin acos "
    "atan sinh cosh tanh asinh atanh erf erfc gamma lgamma floor ceil trunc rint frac absolute neg "
    "sign"
)
FUNCTIONS = (
    *(getattr(intrinsics, name) for name in UNARY.split()),
    lambda x: acosh(x + 1),
    lambda x: lgamma(x - 3) + gamma(x - 2) + lgamma(x * 100),
    lambda x: absolute(-x) + cbrt(-x) + x**0.5 + x**-2,
    lambda x: power(x, x * 3),
    lambda x: hypot(x, x * x) + atan2(x * x, -x),
    lambda x: fmod(-7 * x, x * x) + (-7 * x) % (x * x) + x // 0.4,
    lambda x: copysign(x, -x) + clamp(x, 0.3, 0.6) + lerp(x, 2 * x, x),
)


def test_every_maths_function():
    @opsmith.kernel
    def apply_all(x):
        y = output_tensor(x.shape, x.dtype)
        for n, function in enumerate(FUNCTIONS):
            y[n] = function(x[n])
        return y

    for value in (0.23, 0.47, 0.71):
        x = np.full(len(FUNCTIONS), value)
        measured = (apply_all(x + 1e-6) - apply_all(x - 1e-6)) / 2e-6
        derived = opsmith.grad(apply_all)(x, cotangent=np.ones_like(x))
        np.testing.assert_allclose(derived, measured, rtol=1e-7, atol=1e-8)


def test_digamma_to_full_precision():
    derivative = opsmith.grad(opsmith.kernel(lambda x: lgamma(x)))
    assert derivative(1.0) == pytest.approx(-np.euler_gamma, rel=2e-15)
    assert derivative(-0.5) == pytest.approx(2 - np.euler_gamma - math.log(4), abs=2e-15)


def test_a_branch_that_is_not_taken_gives_no_nan():
    @opsmith.kernel
    def guarded(x):
        total = 0.0
        for v in x:
            term = 0.0
            if v > 0:
                term = sqrt(v)
            total += term + (log(v) if v > 0 else v) + where(v != 0, 1 / v, 0.0) + abs(v)
        return total

    assert opsmith.grad(guarded)(np.array([-1.0, 0, 4])).tolist() == [-1, 1, 1.4375]


def test_integer_casts_and_captured_arrays_are_constants():
    table = np.array([2.0, 3.0])
    kernel = opsmith.kernel(lambda x: int(x[0]) * x[1] * table[1])
    assert opsmith.grad(kernel)(np.array([4.5, 1.0])).tolist() == [0, 12]
    table[1] = 1
    assert opsmith.grad(kernel)(np.array([4.5, 1.0])).tolist() == [0, 4]


def test_results_that_are_repeated_given_or_chosen_at_run_time():
    @opsmith.kernel
    def choose(x, limit):
        y, z = output_tensor(x.shape, x.dtype), output_tensor(x.shape, x.dtype)
        for i in range(len(x)):
            y[i], z[i] = sin(x[i]), x[i] ** 2
            if i == limit:
                return z, (x, z), x[i]
        return y, (x, y), 1.0

    check(choose, normal(5), 2)
    check(choose, normal(5), 9)


def test_a_loop_may_pass_the_end_of_a_tensor_that_it_guards():
    @opsmith.kernel
    def padded(x):
        y = output_tensor(x.shape, x.dtype)
        for i in range(-1000, len(x) + 1000):
            if 0 <= i < len(x):
                y[i] = sin(x[i])
                y[i] *= y[i]
        return y

    check(padded, normal(5))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_accumulates_in_float32(dtype):
    table, ids = np.ones((2, 3), dtype), np.zeros(4096, int)
    found = opsmith.grad(kernels.embed)(table, ids, cotangent=np.ones((4096, 3), dtype))
    assert found.dtype == dtype
    assert found.tolist() == [[4096] * 3, [0] * 3]


def test_half_precision_rows_are_rounded_once():
    x, weight, cotangent = (normal(*shape).astype("f2") for shape in [(3, 40), (40,), (4, 40)])
    gradient = opsmith.grad(kernels.layer_norm, ALL)
    found = gradient(x, weight, weight, cotangent=cotangent[1:])
    wide = (each.astype("f8") for each in (x, weight, weight))
    for half, exact in zip(
        found, gradient(*wide, cotangent=cotangent[1:].astype("f8")), strict=True
    ):
        assert half.dtype == np.float16
        np.testing.assert_allclose(half, exact, rtol=2**-11, atol=1e-5)


@pytest.mark.parametrize("name", ["softmax", "gelu", "laplacian"])
def test_backward_loops_are_threaded_and_vectorised(name):
    x = np.zeros((30, 40), np.float32)
    loops = opsmith.grad(getattr(kernels, name)).explain(x, cotangent=x).loops
    assert loops[0].threaded
    assert any(loop.vectorised for loop in loops)
    assert not any("in order" in remark for loop in loops for remark in loop.remarks)


def test_threads_change_nothing(thread_count):
    x, cotangent = normal(40, 21), normal(40, 21, seed=1)
    y = kernels.softmax(x)
    expected = y * (cotangent - (cotangent * y).sum(axis=1, keepdims=True))
    found = opsmith.grad(kernels.softmax)(x, cotangent=cotangent)
    np.testing.assert_allclose(found, expected, atol=1e-14)
