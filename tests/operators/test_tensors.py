"""What the records of the norms, the copies and indexing leave out."""

import gc
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from operators.inputs import values
from operators.record import Call
from operators.records import RECORDS

import opsmith


@pytest.fixture
def x():
    return values(np.random.default_rng(0), (5, 19), "float32", -4, 4)


@pytest.mark.parametrize("wrong", [5, -6, 1 << 62])
def test_a_bad_index_leaves_out_alone(x, wrong):
    at, out = np.array([0, 1, 2, 3, wrong]), np.zeros_like(x)
    with pytest.raises(IndexError, match=f"indices has {wrong}"):
        opsmith.take(x, at, 0, out)
    with pytest.raises(IndexError, match=f"indices has {wrong}"):
        opsmith.index_copy(None, at, x, 0, out)
    assert not out.any()


@pytest.mark.parametrize(
    ("name", "arguments"), [("softmax", ()), ("roll", (3, 1)), ("take", (np.arange(5) - 1, 0))]
)
def test_in_place(x, name, arguments):
    before = Call(x.copy(), *arguments)
    RECORDS[name].check(before, RECORDS[name].operator(x, *arguments, out=x))


@pytest.mark.parametrize("mode", ["edge", "reflect"])
def test_borders_from_lists(x, mode):
    widths = [[4, 0], [3, 18]]
    assert_array_equal(opsmith.pad(x, widths, mode), np.pad(x, widths, mode))


def test_every_count_of_repeats(x):
    for count in (0, 1, 2, 3, 4, 5, 37):
        assert_array_equal(opsmith.repeat(x, count, -1), x.repeat(count, -1))


def test_a_large_mean_does_not_swamp_the_variance():
    found = opsmith.layer_norm(np.tile(np.float32([9999, 10001]), (2, 512)), 1024, eps=0.0)
    assert_allclose(abs(found), 1, rtol=1e-6)


def test_masked_logits(x):
    x[0, 1:], x[1] = -np.inf, -np.inf
    found = opsmith.softmax(x)
    assert found[0].tolist() == [1] + [0] * 18
    assert np.isnan(found[1]).all()
    assert np.isfinite(found[2:]).all()


def test_a_masked_class_costs_nothing(x):
    x[:, 1:], labels = -np.inf, np.zeros_like(x)
    labels[:, 0] = 1
    assert opsmith.softmax_cross_entropy(x, labels).tolist() == [0] * 5


@pytest.mark.parametrize("count", [9, 1001])
def test_a_long_list_is_joined_by_the_same_code(x, count):
    parts = [x[:, : n % 4].astype("i1" if n % 3 else "f4") for n in range(count)]
    found = opsmith.concatenate(parts, -1)
    assert_array_equal(found, np.concatenate(parts, -1), strict=True)
    assert_array_equal(opsmith.concatenate(tensors=parts, axis=np.int8(1)), found)


def test_a_long_list_is_read_before_out_is_written(x):
    columns = [x[:, n : n + 1] for n in range(19)][::-1]
    right = np.concatenate(columns, 1)
    opsmith.concatenate.rehearse(columns, 1, x)
    assert opsmith.concatenate(columns, 1, x) is x
    assert_array_equal(x, right)


def test_a_long_list_is_checked_before_out_is_written(x):
    rows, out = [*x[:, None], *x[:, None]], np.zeros((10, 19), np.float32)
    first = rows[0]
    before = sys.getrefcount(first)
    opsmith.concatenate(rows)
    for wrong, error, text in [
        (x[:1, 1:], ValueError, r"tensors\[9\] has shape"),
        (x[:1].astype(complex), TypeError, r"tensors\[9\] has dtype"),
        (None, TypeError, "tensors must be"),
        (x, ValueError, "out has shape"),
    ]:
        for run in (opsmith.concatenate, opsmith.concatenate.rehearse):
            with pytest.raises(error, match=text):
                run([*rows[:9], wrong], 0, out)
    with pytest.raises(np.exceptions.AxisError):
        opsmith.concatenate(rows, -3)
    assert not out.any()
    gc.collect()
    assert sys.getrefcount(first) == before
