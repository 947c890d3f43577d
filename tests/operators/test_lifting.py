"""Formulas over tensors and over lists of them: dtypes, broadcasting, and users' own."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import foreach

BYTES, HALVES = np.int8([1, -2, 100]), np.float16([0.1, 2])


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("add", (BYTES, 100), np.int8([101, 98, -56])),
        ("add", (BYTES, 0.5), BYTES.astype(float) + 0.5),
        ("add", (BYTES > 0, True), np.ones(3, bool)),
        ("add", (HALVES, np.array(2.0)), np.float16([2.1, 4])),
        ("divide", (BYTES, 400), BYTES.astype(float) / 400),
        ("leaky_relu", (BYTES, 0.25), np.float64([1, -0.5, 100])),
        ("equal", (HALVES, 0.1), np.array([True, False])),
        ("greater", (BYTES, -300), np.ones(3, bool)),
        ("sqrt", (np.float32(4),), np.array(2, np.float32)),
        ("multiply", (np.ones((0, 1)), np.ones(3)), np.ones((0, 3))),
    ],
)
def test_dtypes_and_shapes(name, arguments, expected):
    for run in (operator := getattr(opsmith, name), operator.interpret):
        assert_array_equal(run(*arguments), expected, strict=True)


def test_a_number_must_fit_an_integer_result():
    with pytest.raises(OverflowError, match="y is 300, which does not fit in int8"):
        opsmith.maximum(BYTES, 300)


def test_a_result_keeps_its_inputs_order_in_memory():
    assert opsmith.relu(np.ones((5, 7), np.float32).T).flags.f_contiguous


def test_new_shapes_and_numbers_compile_nothing():
    counts = set()
    for n, shape in enumerate([(5, 9), (1, 9), (1, 1), (300, 41), (0, 5)]):
        x = np.ones(shape, np.float32)
        assert_array_equal(opsmith.subtract(x, x, alpha=n + 0.5), x * (0.5 - n))
        counts.add(len(opsmith.subtract._variants))
    assert len(counts) == 1


def test_in_place_beside_a_broadcast_part_of_itself(thread_count):
    x = np.arange(67 * 9, dtype=np.float32).reshape(67, 9)
    expected = x + x[0]
    assert_array_equal(opsmith.add(x, x[0], out=x), expected)


@foreach.lift(into=("p", "m", "v"))
def adam(p, g, m, v, step, *, lr=1e-3, b1=0.9, b2=0.999, eps=1e-8):
    m = b1 * m + (1 - b1) * g
    v = b2 * v + (1 - b2) * g * g
    return p - lr / (1 - b1**step) * m / (sqrt(v / (1 - b2**step)) + eps), m, v


def test_adam_follows_pytorchs(thread_count):
    generator = torch.Generator().manual_seed(0)
    theirs = [torch.randn(n, generator=generator) for n in (1031, 0, 5)]
    ours, means, squares = ([x * factor for x in theirs] for factor in (1, 0, 0))
    optimiser = torch.optim.Adam(theirs, lr=0.1)
    for step in range(1, 4):
        for x in theirs:
            x.grad = torch.randn(x.shape, generator=generator)
        optimiser.step()
        adam(ours, [x.grad for x in theirs], means, squares, step, lr=0.1)
    torch.testing.assert_close(ours, theirs)


def test_a_mistake_in_the_last_item_changes_nothing():
    p, g, m, v = ([np.ones(n, np.float32) for n in (9, 5)] for _ in range(4))
    with pytest.raises(ValueError, match=r"v\[1\] has shape \(9,\)"):
        adam(p, g, m, [v[0], np.ones(9, np.float32)], 1)
    assert all((x == 1).all() for x in (*p, *m, *v))


def test_a_failure_in_the_function_says_which_item():
    @foreach.lift(into="x")
    def halve(x):
        assert x % 2 == 0, "odd"
        return x // 2

    tensors = [np.array([2, 4]), np.array([6, 7])]
    with pytest.raises(AssertionError, match="odd") as caught:
        halve(tensors)
    assert "at item 1 of the lists" in caught.value.__notes__
    assert tensors[0].tolist() == [2, 4]


def test_a_result_has_the_type_of_all_paths():
    # Neither is this called to find its type: it fails on 1 and on 0.
    def bent(x):
        if x // (x - 1) > 1 // x:
            return x
        return 0.5 * x

    [found] = foreach.lift(bent)([np.int32([2, -3])])
    assert_array_equal(found, [2.0, -3.0], strict=True)
    assert foreach.lift(bent, dtype="int8").interpret([np.int32([2])])[0].dtype == np.int8


def test_captures_are_followed_and_pickled():
    gain = 2
    amplify = foreach.lift(lambda x: gain * x)
    assert amplify([BYTES[:2]])[0].tolist() == [2, -4]
    gain = 3
    for run in (amplify, pickle.loads(pickle.dumps(amplify))):
        assert run([BYTES[:2]])[0].tolist() == [3, -6]


def test_what_cannot_be_lifted():
    with pytest.raises(TypeError, match="gives 2 results, but into names 1"):
        foreach.lift(lambda x: (x, x))([BYTES])
    with pytest.raises(TypeError, match=r"no \*args"):
        foreach.lift(lambda *x: x[0])
    for into in ("a b", "if", (), ("x", "x")):
        with pytest.raises(ValueError, match="name"):
            foreach.lift(lambda x: x, into=into)


def test_gradients():
    x, y = torch.tensor([[0.5], [-2.0]], requires_grad=True), torch.rand(3, requires_grad=True)
    found, expected = (
        torch.autograd.grad(result.sum(), (x, y))
        for result in (foreach.lift(lambda a, b: sin(a) * b)([x], y)[0], x.sin() * y)
    )
    torch.testing.assert_close(found, expected)


def test_a_tensor_of_values_has_one_for_each_position():
    ones = [np.ones(2, np.float32)] * 2
    assert_allclose(foreach.addcmul(ones, ones, ones, np.float32([2, 3])), [[3, 3], [4, 4]])
