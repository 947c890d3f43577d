import numpy as np
import pytest
from gradients.differences import check

import opsmith
from opsmith.gradients import pullback

X = np.random.default_rng(0).uniform(0.5, 1.5, (2, 3, 4))


@pytest.mark.parametrize(
    ("name", "axis", "keepdims"),
    [("sum", 1, True), ("mean", (0, 2), False), ("prod", None, False), ("min", -1, False)],
)
def test_reductions(name, axis, keepdims):
    keywords = {} if name == "min" else {"dtype": None}
    check(getattr(opsmith, name), X, axis, keepdims, None, **keywords)


def test_products_with_zeros():
    x = np.array([[2.0, 3, 4], [2, 0, 4], [0, 0, 4]])
    found = opsmith.grad(opsmith.prod)(x, axis=1, cotangent=np.ones(3))
    assert found.tolist() == [[12, 8, 6], [0, 8, 0], [0, 0, 0]]


def test_ties_share_equally():
    x = np.array([[1, 5, 5, 5], [-np.inf] * 4, [0, np.nan, 2, 3]], np.float32)
    found = opsmith.grad(opsmith.max)(x, axis=1, cotangent=np.float32([3, 4, 1]))
    assert found.tolist() == [[0, 1, 1, 1], [1, 1, 1, 1], [0, 1, 0, 0]]


def test_max_pool_gives_a_tie_to_the_first():
    x = np.array([[[5, 5, 5, 1, 7, 7, 0, np.nan, 3]]], np.float32)
    found = opsmith.grad(opsmith.max_pool)(x, 3, cotangent=np.float32([[[1, 2, 3]]]))
    assert found.tolist() == [[[1, 0, 0, 0, 2, 0, 0, 3, 0]]]


def test_relu_passes_nothing_at_zero():
    found = opsmith.grad(opsmith.relu)(np.array([-1.0, 0, 1]), cotangent=np.ones(3))
    assert found.tolist() == [0, 0, 1]


def test_lists():
    tensors = [X[0], X[1, 0]]
    check(opsmith.foreach.div, tensors, 3.0, None)
    check(opsmith.foreach.div, tensors, [3.0, 5.0], None)
    found = pullback(
        opsmith.foreach.div, (tensors, 2.0, None), (None, X[0, 0]), (True, False, False)
    )
    assert [each.tolist() for each in found[0]] == [[[0] * 4] * 3, (X[0, 0] / 2).tolist()]
    assert pullback(opsmith.foreach.div, ([], 2.0, None), (), (True, False, False))[0] == []


def test_a_shared_half_has_the_sum_of_many_gradients():
    ones, shared = [np.ones(1, np.float16)] * 4096, np.ones(1, np.float16)
    found = opsmith.grad(opsmith.foreach.mul, "scalar")(ones, shared, cotangent=ones)
    assert found.tolist() == [4096]


def test_a_result_without_floats_has_a_gradient_of_zero():
    assert opsmith.grad(opsmith.nonzero)(X[0, 0], cotangent=None).tolist() == [0] * 4


def test_out_is_refused():
    with pytest.raises(opsmith.KernelError, match="writes to out"):
        opsmith.grad(opsmith.sum)(X, out=np.zeros(()))
