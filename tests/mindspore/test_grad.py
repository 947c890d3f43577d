"""`grad`, `bprop` and their kin."""

import numpy as np
import pytest
from integrations.kernels import differences, double_in_place, runs_natively, square_plus

import opsmith
import opsmith.mindspore as ms
from opsmith.mindspore import Tensor, ops

X, Y = np.random.default_rng(0).uniform(1, 2, (2, 9)).astype(np.float32)


def close(actual, expected):
    assert type(actual) is Tensor
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual.asnumpy(), expected, rtol=1e-5)


def test_tensors_take_the_native_path():
    x, out = Tensor(X), Tensor(Y)
    assert runs_natively(lambda: (square_plus(x, x), opsmith.foreach.div([x], 2), opsmith.sum(x)))
    close(square_plus(x, x), X * X + X)
    close(opsmith.sum(x), X.sum())
    assert double_in_place(out, x) is double_in_place(out, x) is out
    close(out, 2 * X)
    with pytest.raises(ValueError, match="read-only"):
        double_in_place(Tensor.from_numpy(np.broadcast_to(X, 9)), x)


def test_derived_gradients():
    op = ops.Custom(square_plus, lambda a, b, k: a, lambda a, b, k: a)
    value, (dx, dy) = ms.value_and_grad(lambda x, y: op(x, y, 3.0) * y, (0, 1))(
        *map(Tensor, (X, Y))
    )
    close(value, (X * X + 3 * Y) * Y)
    close(dx, 2 * X * Y)
    close(dy, X * X + 6 * Y)
    gradient, (rest,) = ms.grad(lambda x: differences(x)[1][::-1], has_aux=True)(Tensor(X))
    close(gradient, 2 * X * (np.arange(9) < 8))
    assert rest.dtype is ms.int32


def test_bprop_is_used():
    def bprop(a, b, out, dout):
        assert type(out[0]) is Tensor
        return dout[0] * b + dout[1], dout[0] * a

    op = ops.Custom(lambda a, b: (a * b, a), func_type="pyfunc", bprop=bprop)
    gradients = ops.GradOperation(get_all=True, sens_param=True)(lambda a, b: op(a, b)[0])
    da, db = gradients(Tensor(X), Tensor(Y), Tensor(X))
    close(da, X * Y)
    close(db, X * X)
    op = ops.Custom(square_plus, bprop=lambda a, b, k, out, dout: (dout * k, dout))
    close(ms.grad(op)(Tensor(X), Tensor(Y), 5.0), np.full(9, 5, np.float32))


def test_arithmetic_agrees_with_finite_differences():
    def function(x):
        grid = x.reshape(3, 3)
        y = (grid.T / grid[0] - 2**grid + abs(-grid) ** grid[:, :1]) * (grid > 1.5)
        return 1 / (3 + sum(y[[0, 0, 2]]).astype(ms.float64).copy() ** 2)

    x, steps = X.astype(float), np.eye(9) * 1e-6
    changes = [(function(Tensor(x + h)) - function(Tensor(x - h))).asnumpy().sum() for h in steps]
    np.testing.assert_allclose(ms.grad(function)(Tensor(x)), np.array(changes) / 2e-6, atol=1e-7)
    close(ms.grad(lambda x: x * ops.stop_gradient(x))(Tensor(X)), X)
    close(ms.grad(lambda x: Tensor(Y))(Tensor(X)), 0 * X)


@pytest.mark.parametrize(
    ("function", "says"),
    [
        (Tensor, "cannot follow"),
        (lambda x: x % 2, "cannot follow"),
        (ops.Custom(np.sin, func_type="pyfunc"), "needs a bprop"),
        (ops.Custom(np.sin, func_type="pyfunc", bprop=lambda *_: ()), "for each input"),
        (ops.Custom(np.sin, func_type="pyfunc", bprop=lambda x, *_: (x[:2],)), "has shape"),
        (lambda x: double_in_place(x * 1, x), "writes x"),
        (ms.grad(lambda x: x), "nested"),
    ],
)
def test_a_gradient_is_never_dropped(function, says):
    with pytest.raises((TypeError, ValueError), match=says):
        ms.grad(function)(Tensor(X))
