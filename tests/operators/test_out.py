"""An `out` that overlaps an input gets what it would if the input were read first."""

import numpy as np
import pytest
from operators.inputs import values
from operators.record import Call, mapped
from operators.records import RECORDS

import opsmith


def check(name, call, out):
    before = call.converted(np.copy)
    call.to(RECORDS[name].operator, out=out)
    RECORDS[name].check(before, out)


@pytest.fixture
def x():
    return values(np.random.default_rng(0), (67, 67), "float32", 1, 2)


@pytest.mark.parametrize("part", [np.s_[0], np.s_[-1], np.s_[:, 5]], ids=str)
def test_a_reduction_into_its_input(x, part, thread_count):
    check("sum", Call(x, 1), x[part])


def test_premultiplying_in_place(thread_count):
    rgba = values(np.random.default_rng(0), (1031, 4), "uint8")
    check("premultiply_alpha", Call(rgba[:, :3], rgba[:, 3]), rgba[:, :3])
    check("premultiply_alpha", Call(rgba[:, :3], rgba[:, 0]), rgba[:, :3])
    check("premultiply_alpha", Call(rgba[:-1, :3], rgba[:-1, 3]), rgba[1:, 1:])


@pytest.mark.parametrize(
    "arrange",
    [
        pytest.param(lambda x: ([x[0], x[1]], [x[0], x[1]]), id="in place"),
        pytest.param(lambda x: ([x[0], x[1]], [x[1], x[0]]), id="exchanged"),
        pytest.param(lambda x: ([x[0], x[1]], [x[1], x[2]]), id="a later input"),
        pytest.param(lambda x: ([x[0], x[0]], [x[0], x[0]]), id="twice"),
        pytest.param(lambda x: ([x[0, :-1], x[1, 1:]], [x[0, 1:], x[1, :-1]]), id="shifted"),
        pytest.param(lambda x: ([x[:, 0], x[:, 1]], [x[:, 1], x[:, 0]]), id="interleaved"),
        pytest.param(lambda x: ([x], [x.T]), id="transposed"),
    ],
)
def test_lists_that_overlap(x, arrange, thread_count):
    tensors, out = arrange(x)
    check("foreach.div", Call(tensors, 1.2), out)


def test_a_divisor_that_is_overwritten(x):
    tensors = [x[0], x[1]]
    expected = mapped(lambda row: row / x[0, 0], tensors)
    opsmith.foreach.div(tensors, x[0, :1], out=tensors)
    np.testing.assert_array_equal(tensors, expected)


def test_out_may_be_narrower_or_wider():
    x = np.full((3, 67), 100, np.int8)
    assert (opsmith.sum(x, 0, out=np.zeros(67, np.int8)) == 44).all()
    assert opsmith.sum(x, out=np.zeros((), np.float64)) == 20100


def test_a_list_of_totals_is_written_only_once_all_are_known():
    tensors = [np.full(n, 2, np.float32) for n in (4, 90_000, 9)]
    out = [np.zeros((), np.float32) for _ in tensors]
    with pytest.raises(ValueError, match="no value to pick"):
        opsmith.foreach.max([*tensors[:2], tensors[2][:0]], out)
    assert not any(out)
    opsmith.foreach.norm(tensors, out=out)
    assert out == [4, 600, 6]
    opsmith.foreach.norm(tensors, out=[x[:1].reshape(()) for x in tensors[::-1]])
    assert [x[0] for x in tensors] == [6, 600, 4]
