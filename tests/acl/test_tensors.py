"""The phases of the norms, the copies and indexing, against PyTorch."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional as f

from opsmith import acl

X = torch.from_numpy(np.random.default_rng(0).standard_normal((2, 4, 5), np.float32))
W, AT = X[0, 0], torch.tensor([3, 0])
RSTD = (X * X).mean(-1).add(0.5).rsqrt()


class Scalar(float):
    pass


def described(device, value):
    match value:
        case torch.Tensor():
            return device.tensor(value.numpy())
        case list():
            return acl.aclCreateTensorList([described(device, each) for each in value])
        case tuple():
            return acl.aclCreateIntArray(value)
        case Scalar():
            return acl.aclCreateScalar(float(value), acl.ACL_FLOAT)
    return value


def each_call(*calls):
    return pytest.mark.parametrize(("name", "given", "result"), calls, ids=[x[0] for x in calls])


@each_call(
    ("Softmax", [X, 1], [X.softmax(1)]),
    ("LogSoftmax", [X, -1], [X.log_softmax(-1)]),
    (
        "SoftmaxCrossEntropyWithLogits",
        [X[0], X[1]],
        [f.cross_entropy(X[0], X[1], reduction="none"), X[0].softmax(1) - X[1]],
    ),
    ("LayerNorm", [X, (5,), W, None, 0.5], torch.native_layer_norm(X, (5,), W, None, 0.5)),
    (
        "GroupNorm",
        [X, None, W[:4], 2, 4, 5, 2, 0.5],
        torch.native_group_norm(X, torch.ones(4), W[:4], 2, 4, 5, 2, 0.5),
    ),
    ("RmsNorm", [X, W, 0.5], [f.rms_norm(X, (5,), W, 0.5), RSTD]),
    ("AddRmsNorm", [X - W, W, W, 0.5], [f.rms_norm(X, (5,), W, 0.5), RSTD[..., None], X]),
    ("Arange", [Scalar(1), Scalar(8), Scalar(2)], [torch.arange(1, 8, 2).half()[None, None]]),
    ("GatherV2", [X, 1, AT[None].int()], [X[:, AT[None]]]),
    ("IndexSelect", [X, -1, AT[0]], [X.index_select(-1, AT[0])]),
    ("Cat", [[X, X[:, :1]], -2], [torch.cat([X, X[:, :1]], -2)]),
    ("Repeat", [X, (2, 1, 1, 3)], [X.repeat(2, 1, 1, 3)]),
    ("RepeatInterleaveIntWithDim", [X, 2, 2, 10], [X.repeat_interleave(2, 2)]),
    ("Permute", [X, (2, 0, 1)], [X.permute(2, 0, 1)]),
    ("Slice", [X, -1, 1, 1 << 62, 2], [X[..., 1::2]]),
    ("ConstantPadNd", [X, (1, -2, 0, 3), Scalar(7)], [f.pad(X, (1, -2, 0, 3), value=7)]),
    ("ReflectionPad1d", [X, (4, 1)], [f.pad(X, (4, 1), "reflect")]),
    ("Tril", [X, -1], [X.tril(-1)]),
    ("Triu", [X, 1], [X.triu(1)]),
    ("Roll", [X, (1, -2), (1, 2)], [X.roll((1, -2), (1, 2))]),
)
def test_results(device, name, given, result):
    outputs = [described(device, torch.full_like(each, 9)) for each in result]
    assert device.run(name, *(described(device, each) for each in given), *outputs) == 0
    for out, expected in zip(outputs, result, strict=True):
        assert_allclose(device.read(out), expected.numpy(), atol=2e-6)


@each_call(
    ("InplaceCopy", [W.half()], W.half().expand_as(X)),
    ("InplaceZero", [], X * 0),
    ("InplaceFillScalar", [Scalar(-np.inf)], X - np.inf),
    ("InplaceTril", [0], X.tril()),
    ("InplaceTriu", [2], X.triu(2)),
    ("InplaceIndexCopy", [1, AT, -X[:, :2]], X.index_copy(1, AT, -X[:, :2])),
    ("InplaceIndexFillTensor", [2, (3, 0), Scalar(7)], X.index_fill(2, AT, 7)),
)
def test_updates(device, name, given, result):
    x = described(device, X)
    assert device.run(name, x, *(described(device, each) for each in given)) == 0
    assert_array_equal(device.read(x), result.numpy())


@each_call(
    ("RmsNorm", [X, W, 0.5, X, X], r"rstdOut has shape \(2, 4, 5\), but must have \(2, 4, 1\)"),
    ("GroupNorm", [X, None, None, 2, 4, 6, 2, 0.5, X, None, None], "N, C and HxW are"),
    ("RepeatInterleaveIntWithDim", [X, 2, 2, 9, X.repeat(1, 1, 2)], "outputSize is 9"),
    ("ConstantPadNd", [X, (1, 2, 3), Scalar(0), X], "pad is .* pairs"),
    ("ReflectionPad1d", [X, (1, 1, 1, 1), X], "padding is .* one pair"),
    ("Roll", [X, (1,), (), X], "shifts is .* does not suit"),
    ("InplaceIndexFillTensor", [X, 2, (5, 0), Scalar(7)], "index is .* out of range"),
)
def test_refusals(device, name, given, result):
    device.refuses(161002, result, device.plan, name, *(described(device, x) for x in given))
