import numpy as np
import pytest
from gradients import kernels

import opsmith
from opsmith.gradients import pullback
from opsmith.language import Constant

X = np.array([1.0, 2.0, 3.0])


@opsmith.kernel
def dot(x, y, scale=1.0):
    total = 0.0
    for a, b in zip(x, y, strict=True):
        total += a * b
    return total * scale


def test_only_what_is_wanted_and_holds_floats():
    found = pullback(dot, (X, np.arange(3), 2.0), (np.array(1.0),), (True, True, False))
    assert found[0].tolist() == [0, 2, 4]
    assert found[1:] == (None, None)


def test_names_keywords_and_the_same_array_twice():
    scale, y = opsmith.grad(dot, wrt=("scale", "y"))(X, y=X, cotangent=2)
    assert (scale, y.tolist()) == (28, [2, 4, 6])
    with pytest.raises(ValueError, match="wrt must name"):
        opsmith.grad(dot, wrt="z")
    with pytest.raises(TypeError, match="for kernels"):
        opsmith.grad(np.sum)


def test_tuples_and_lists_keep_their_form():
    kernel = opsmith.kernel(lambda pair, *more: pair[0][0] * pair[1][1] * more[0][2])
    found = pullback(kernel, ([X, X + 1], (X * 2,)), (1.0,), (True, True))
    assert (type(found[0]), type(found[1])) == (list, tuple)
    assert [each.tolist() for each in (*found[0], *found[1])] == [[18, 0, 0], [0, 6, 0], [0, 0, 3]]


@pytest.mark.parametrize(
    ("cotangents", "error", "message"),
    [
        ((X[:2],), ValueError, r"shape \(2,\), but its result has \(3,\)"),
        ((1.0,), ValueError, r"shape \(\), but its result has \(3,\)"),
        ((X, X), ValueError, "1, not 2"),
        (((X, X),), TypeError, "a cotangent is an array"),
    ],
)
def test_wrong_cotangents(cotangents, error, message):
    with pytest.raises(error, match=message):
        pullback(kernels.gelu, (X,), cotangents, (True,))


def test_subscripts_are_checked():
    with pytest.raises(IndexError, match="out of range for table"):
        opsmith.grad(kernels.embed)(np.ones((2, 3)), np.array([2]), cotangent=np.ones((1, 3)))


def test_a_constant_is_not_passed_over():
    @opsmith.kernel
    def scaled(x, factor: Constant):
        return x * factor

    with pytest.raises(opsmith.KernelError, match="a Constant has no gradient"):
        opsmith.grad(scaled, "factor")(1.0, 2.0)


def test_writing_an_argument_names_the_line():
    @opsmith.kernel
    def double(x):
        for i in range(len(x)):
            x[i] *= 2
        return x

    with pytest.raises(opsmith.KernelError, match=r"(?s)writes to x.*backward_of.*x\[i\] \*= 2"):
        opsmith.grad(double)(X, cotangent=X)
    assert X.tolist() == [1, 2, 3]


def test_a_loop_that_cannot_be_counted_names_the_line():
    @opsmith.kernel
    def shrink(x):
        y = output_tensor(x.shape, x.dtype)
        y[0] = x[0]
        while y[0] > 1:
            y[0] /= x[1]
        return y

    with pytest.raises(opsmith.KernelError, match=r"(?s)backward_of.*while y\[0\] > 1"):
        opsmith.grad(shrink)(X, cotangent=X)


def test_an_attached_kernel_is_used_and_checked():
    rounding = opsmith.kernel(lambda x, y: rint(x[0] * y))

    @opsmith.backward_of(rounding)
    def straight_through(x, y, cotangent):
        dx = output_tensor((3,), "float64")
        dx[0] = cotangent * y
        return dx

    assert opsmith.grad(rounding)(X, 5.0).tolist() == [5, 0, 0]
    with pytest.raises(ValueError, match="neither a gradient nor None for y"):
        opsmith.grad(rounding, "y")(X, 5.0)
    with pytest.raises(ValueError, match=r"float64 of shape \(3,\), not float64 of shape \(2,\)"):
        opsmith.grad(rounding)(X[:2], 5.0)
    with pytest.raises(opsmith.KernelError, match="its own backward kernel would be ignored"):
        opsmith.grad(opsmith.kernel(lambda x: rounding(x, 2.0)))(X)


def test_a_second_process_derives_nothing(run_python):
    source = """
        import sys, numpy as np, opsmith
        from gradients.kernels import gelu
        x = np.zeros(3, np.float32)
        print(opsmith.grad(gelu)(x, cotangent=x + 1), gelu(x), "islpy" in sys.modules)
    """
    run_python(source)
    assert run_python(source) == "[0.5 0.5 0.5] [0. 0. 0.] False"
