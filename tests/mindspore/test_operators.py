import numpy as np
import pytest
from operators.record import Call
from operators.records import RECORDS

import opsmith.mindspore as ms
from opsmith.mindspore import Tensor, ops

X = Tensor(np.arange(24).reshape(2, 3, 4), ms.int32)


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "max", "min", "all", "any"])
def test_reductions_match_their_records(name):
    record = RECORDS[name]
    call = record.samples(np.random.default_rng(0))[0]
    found = call.converted(Tensor).to(getattr(ops, f"Reduce{name.capitalize()}")())
    record.check(call, found.asnumpy())


def test_nonzero_matches_its_record():
    record = RECORDS["nonzero"]
    for call in record.samples(np.random.default_rng(0)):
        found = call.converted(Tensor.from_numpy).to(ops.nonzero)
        assert all(type(x) is Tensor for x in (found if type(found) is tuple else [found]))
        record.check(call, found)


@pytest.mark.parametrize(
    ("axis", "means"),
    [((), None), ([], None), (None, None), ([2, 0, -1], (0, 2)), (Tensor([2, 0, -1]), (0, 2))],
    ids=str,
)
def test_ways_to_name_axes(axis, means):
    found = ops.ReduceSum(keep_dims=True)(X, axis)
    assert found.dtype is ms.int32
    assert found.tolist() == X.asnumpy().sum(means, keepdims=True).tolist()


@pytest.mark.parametrize(
    ("op", "x", "expected"),
    [
        (ops.ReduceSum, np.int8([100, 100]), -56),
        (ops.ReduceSum, np.array([True, True]), True),
        (ops.ReduceProd, np.uint8([16, 17]), 16),
        (ops.ReduceMean, np.int8([-100, -101]), -100),
        (ops.ReduceMean, np.float16([30000] * 4), 30000),
    ],
)
def test_the_dtype_is_kept_and_a_scalar_is_a_tensor(op, x, expected):
    found = op()(Tensor(x))
    assert (type(found), found.shape, found.asnumpy().dtype) == (Tensor, (), x.dtype)
    assert found.item() == expected


def test_a_tensor_with_no_axes_has_an_axis_0():
    assert ops.ReduceMax()(Tensor(3.0), -1).tolist() == 3


def test_bad_arguments():
    with pytest.raises(ValueError, match="axis 3 is out of bounds"):
        ops.ReduceSum()(X, (0, 3))
    with pytest.raises(TypeError, match="axis must be"):
        ops.ReduceSum()(X, 1.0)
    with pytest.raises(TypeError, match="keep_dims must be"):
        ops.ReduceSum(1)
    for op in (ops.ReduceSum(), ops.nonzero):
        with pytest.raises(TypeError, match="must be a Tensor, not ndarray"):
            op(np.ones(3))


def test_opsmiths_own_operators_take_and_give_tensors():
    x = np.ones((37, 67), np.float32)
    for name, call in [("sum", Call(x, 1)), ("foreach.div", Call([x, x], 1.2))]:
        found = call.converted(Tensor).to(RECORDS[name].operator)
        assert all(type(x) is Tensor for x in (found if type(found) is list else [found]))
        RECORDS[name].check(call, found)
