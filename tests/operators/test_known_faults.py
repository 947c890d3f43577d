"""Faults that users of other operator libraries have met."""

import threading

import numpy as np
import pytest
from operators.inputs import BFLOAT16

import opsmith

# Once, and past the vector width with a ragged tail. `thread_count` shares out even small work.
tiled = pytest.mark.parametrize("repeats", [1, 1031])


@pytest.mark.parametrize("operator", [opsmith.max, opsmith.min], ids=repr)
@pytest.mark.parametrize("length", [33, 1031])
def test_nan_survives_at_every_position(operator, length, thread_count):
    x = np.where(np.eye(length), np.nan, 1).astype(np.float32)
    assert all(np.isnan(operator(row)) for row in x)
    assert np.isnan(operator(x, 0)).all()


def test_a_float32_sum_does_not_stall():
    x = np.full((1 << 25, 2), 0.1, np.float32)
    np.testing.assert_allclose(opsmith.sum(x, 0), [3355443.2] * 2, rtol=1e-6)


@tiled
def test_halves_accumulate_in_float32(repeats, thread_count):
    assert (opsmith.sum(np.ones((3000, 2 * repeats), np.float16), 0) == 3000).all()
    assert opsmith.mean(np.full(4 * repeats, 30000, np.float16)) == 30000


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_sum_has_the_same_bits_on_any_number_of_threads(axis, thread_settings):
    x, bits = np.random.default_rng(0).standard_normal((1031, 1033), np.float32), set()
    for count in (1, 2, 7):
        thread_settings.set_num_threads(count)
        bits.add(opsmith.sum(x, axis).tobytes())
    assert len(bits) == 1


def test_empty_reductions():
    x = np.ones((0, 3), np.float32)
    for name, value in {"sum": 0, "prod": 1, "mean": np.nan, "all": True, "any": False}.items():
        np.testing.assert_array_equal(getattr(opsmith, name)(x, 0), [value] * 3)
    for operator in (opsmith.max, opsmith.min):
        with pytest.raises(ValueError, match="no value along axis 0"):
            operator(x, 0)


def test_nonzero_of_a_tensor_with_no_axes():
    assert opsmith.nonzero(np.array(3)).shape == (1, 0)
    assert opsmith.nonzero(np.array(0)).shape == (0, 0)


def test_nonzero_counts_beyond_32_bits():
    x = np.zeros(2**31 + 8, bool)  # Pages that are only read take no memory.
    x[-1] = True
    assert opsmith.nonzero(x).tolist() == [[2147483655]]


def test_nonzero_is_in_logical_order(thread_count):
    x = np.array([[0, 1, 1], [1, 0, 0]])
    assert opsmith.nonzero(x.T).tolist() == [[0, 1], [1, 0], [2, 0]]
    x = np.tile(x, (67, 131)).T
    np.testing.assert_array_equal(opsmith.nonzero(x), np.argwhere(x))


def test_nonzero_of_an_input_that_another_thread_changes():
    x, done = np.zeros(2_000_003, bool), threading.Event()

    def flicker():
        while not done.is_set():
            np.logical_not(x, out=x)

    (writer := threading.Thread(target=flicker)).start()
    try:
        for _ in range(10):
            found = opsmith.nonzero(x)[:, 0]
            assert (np.diff(found, prepend=-1, append=len(x)) > 0).all()
    finally:
        done.set()
        writer.join()


@tiled
@pytest.mark.parametrize("value", [41, 1e-39])
def test_division_is_not_by_a_reciprocal(value, repeats, thread_count):
    [quotient] = opsmith.foreach.div([np.full(repeats, value, np.float32)], float(value))
    assert (quotient == 1).all()


@tiled
def test_empty_tensors_in_a_list(repeats, thread_count):
    tensors = [np.float32(x * repeats) for x in ([2, 4], [], [6], [])]
    found = [x.tolist() for x in opsmith.foreach.div(tensors, 2)]
    assert found == [x * repeats for x in ([1, 2], [], [3], [])]
    assert opsmith.foreach.div([], 2) == []


@tiled
def test_each_tensor_of_a_list_has_its_own_dtype(repeats, thread_count):
    pairs = [(3, np.dtype("float32")), (5, np.dtype("float16")), (7, BFLOAT16)]
    found = opsmith.foreach.div([np.full(repeats, *pair) for pair in pairs], 2)
    for x, (value, dtype) in zip(found, pairs, strict=True):
        assert (x.dtype, x.tolist()) == (dtype, [value / 2] * repeats)


@pytest.mark.parametrize(("rounding", "half", "example"), [("down", 0, 101), ("nearest", 255, 102)])
def test_every_pair_of_colour_and_alpha(rounding, half, example, thread_count):
    colour, alpha = np.indices((256, 256), np.uint8)
    rgb = np.stack([colour, ~colour, colour ^ 85], -1)
    found = opsmith.premultiply_alpha(rgb, alpha[..., None], rounding)
    np.testing.assert_array_equal(found, (2 * rgb.astype(int) * alpha[..., None] + half) // 510)
    assert (found[255, 255, 0], found[200, 130, 0]) == (255, example)


def test_a_narrow_term_is_computed_in_the_results_type():
    wide, third = np.zeros(1), np.float32([1 / 3])
    exact = float(third[0])
    assert opsmith.add(wide, third, alpha=0.1) == 0.1 * exact
    assert opsmith.foreach.addcmul([wide], [third], [third])[0] == exact * exact
    assert opsmith.foreach.addcdiv([wide], [third], [third * 7])[0] == exact / float(third[0] * 7)
