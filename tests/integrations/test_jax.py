"""JAX's arrays and transformations."""

import numpy as np
import pytest
from integrations.kernels import differences, double_in_place, square_plus

import opsmith

jax = pytest.importorskip("jax")
jnp = jax.numpy
X = np.random.default_rng(0).standard_normal(9).astype(np.float32)
either_way = pytest.mark.parametrize("stage", [lambda f: f, jax.jit], ids=["eager", "jit"])


def close(actual, expected):
    assert isinstance(actual, jax.Array)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)


@either_way
def test_arrays_in_and_out(stage):
    x = jnp.asarray(X)
    close(stage(lambda x: square_plus(x, X, 2.0))(x), X * X + 2 * X)
    close(stage(opsmith.sum)(x), X.sum())
    close(stage(lambda x: opsmith.foreach.div([x, x[:0]], 2))(x)[0], X / 2)
    close(stage(lambda x: opsmith.sum(x, dtype=jnp.float32))(x), X.sum())
    halves = x.astype(jnp.bfloat16)
    assert stage(opsmith.max)(halves) == halves.max()


def test_an_array_is_not_copied():
    from opsmith.integrations.jax import FRAMEWORK

    x = jnp.arange(100_000.0)
    assert FRAMEWORK.view("x", x).ctypes.data == x.unsafe_buffer_pointer()


@either_way
def test_mistakes(stage):
    x = jnp.asarray(X)
    with pytest.raises(ValueError, match="read-only"):
        stage(double_in_place)(x, x)
    close(x, X)
    with pytest.raises(ValueError, match=r"shapes \(9,\) and \(3,\) differ"):
        stage(square_plus)(x, x[:3])
    with pytest.raises(TypeError, match=r"(?i)key"):
        stage(square_plus)(jax.random.key(0), x)


@either_way
def test_gradients(stage):
    def loss(x):
        steps, (signs, total) = differences(square_plus(x, x, 3.0))
        return (steps * signs[1:]).sum() + total

    def plain(x):
        y = x * x + x * 3.0
        return (jnp.diff(y)[:-1] * (y[1:-1] > 0)).sum() + (y[:-1] ** 2).sum()

    batch = jnp.stack([X, 2 * X])
    close(stage(jax.grad(loss))(batch[0]), jax.jit(jax.grad(plain))(X))
    close(stage(jax.vmap(jax.grad(loss)))(batch), jax.jit(jax.vmap(jax.grad(plain)))(batch))
    with pytest.raises(opsmith.KernelError, match="not a second"):
        stage(jax.grad(lambda x: jax.grad(loss)(x).sum()))(batch[0])


@either_way
def test_wide_results_never_wrap(stage):
    total = stage(opsmith.sum)
    close(total(jnp.full(9, 2**20)), np.int32(9 * 2**20))
    with pytest.raises((OverflowError, RuntimeError, ValueError), match="does not fit in int32"):
        total(jnp.full(9, 2**30)).block_until_ready()
    with jax.enable_x64(True):
        close(total(jnp.full(9, 2**30, "int32")), np.int64(9 * 2**30))


def test_shapes_that_depend_on_data():
    x = jnp.asarray(X).clip(0)
    close(opsmith.nonzero(x), np.argwhere(X > 0).astype(np.int32))
    with pytest.raises(opsmith.KernelError, match="depends on traced values"):
        jax.jit(opsmith.nonzero)(x)
