"""The products, windows and attention, with their tensors laid out as ggml lays them out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from operators.records import RECORDS
from operators.records.products import terms

from opsmith import acl


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def converted(device, arguments):
    def handle(x):
        if isinstance(x, list):
            return acl.aclCreateTensorList([device.tensor(each) for each in x])
        if isinstance(x, tuple):
            return acl.aclCreateIntArray(x)
        return device.tensor(x) if isinstance(x, np.ndarray) else x

    return [handle(x) for x in arguments]


def check(device, name, before, expected, after=()):
    out = device.tensor(np.full_like(expected, 9))
    device.run(name, *converted(device, before), out, *after)
    assert_allclose(device.read(out), expected, rtol=1e-3 if expected.itemsize == 2 else 1e-6)


def refuses(device, cause, name, *arguments):
    device.refuses(161002, cause, device.plan, name, *converted(device, arguments))


def test_weights_in_the_blocked_format_keep_their_strides(device, rng):
    x, w = terms(rng, (5, 40)), terms(rng, (24, 40), "f2")
    shape, stored = acl.aclCreateIntArray(w.shape), device.tensor(w)
    assert acl.aclnnCalculateMatmulWeightSizeV2(shape, acl.ACL_FLOAT16) == w.nbytes
    device.run("TransMatmulWeight", stored)
    layout = w.T.shape, acl.ACL_FLOAT16, (1, 40), 0, acl.ACL_FORMAT_FRACTAL_NZ
    turned = acl.aclCreateTensor(*layout, data=device.address(stored))
    check(device, "Mm", [x, turned], x @ w.T, [2])


def test_each_product_has_its_ranks(device, rng):
    a, b = terms(rng, (1, 2, 3)), terms(rng, (2, 3, 2))
    check(device, "BatchMatMul", [a, b], a @ b, [2])
    check(device, "Matmul", [a, b], a @ b, [1])
    check(device, "Mv", [a[0], a[0, 0]], a[0] @ a[0, 0], [1])
    refuses(device, "self has shape .* rank 2", "Mm", a, b, a @ b, 0)
    refuses(device, "mat2 has shape .* self has 2 columns", "Matmul", b, b, b, 0)


def test_a_transposed_system(device):
    a, b = np.float32([[2, 1], [7, 4]]), np.float32([[2], [9]])
    copy = device.tensor(a * 0)
    check(device, "TriangularSolve", [b, a, True, True, False], np.float32([[1], [2]]), [copy])
    assert_array_equal(device.read(copy), a)


@pytest.mark.parametrize(("code", "order"), [("INT8", "F"), ("INT4", "F"), ("INT4", "C")])
def test_quantised_weights(device, rng, code, order):
    x, scale = terms(rng, (3, 80), "f2"), terms(rng, (3, 6), "f2")
    w = rng.integers(-8, 8, (80, 6), "i1")
    flat = w.ravel(order)
    data = device.upload(flat if code == "INT8" else flat[::2] & 15 | flat[1::2] << 4)
    strides = (1, 80) if order == "F" else (6, 1)
    weight = acl.aclCreateTensor(w.shape, getattr(acl, f"ACL_{code}"), strides, data=data)
    given, nulls = [x, weight, scale], [None] * 4
    expected = (x.astype(float) @ (w * scale.repeat(32, 0)[:80])).astype("f2")
    check(device, "WeightQuantBatchMatmulV2", [*given, *nulls, 32], expected)
    refuses(device, "in groups of 0", "WeightQuantBatchMatmulV2", *given, *nulls, 0, expected)


def test_convolving_both_ways(device, rng):
    x, w = terms(rng, (1, 3, 9)), terms(rng, (3, 1, 4))
    for transposed, name in enumerate(["convolution", "transposed_convolution"]):
        expected = RECORDS[name].reference(x, w, stride=2, groups=3)
        steps = (2,), (0,), (1,), bool(transposed), (0,), 3
        check(device, "Convolution", [x, w, None, *steps], expected, [0])


def test_windows_over_one_image(device, rng):
    x = terms(rng, (1, 2, 5, 7))

    def expected(name, *steps):
        return RECORDS[name].reference(x, *steps)[0]

    window, two, one = (3, 2), (2, 2), (1, 1)
    check(device, "Im2col", [x[0], window, one, one, two], expected("unfold", window, 1, 1, 2))
    average = [x[0], window, two, one, False, True, 5, 0]
    check(device, "AvgPool2d", average, expected("avg_pool", window, 2, 1, False, True, 5))
    greatest = expected("max_pool", window, 2, 1)
    check(device, "MaxPool", [x[0], window, two, 0, one * 2, one, 0], greatest)
    refuses(device, "pads is", "MaxPool", x[0], window, two, 0, (1, 1, 0, 0), one, 0, greatest)
    check(device, "UpsampleNearest2d", [x[0], (9, 4)], expected("upsample_nearest", (9, 4)))


def test_rotating_in_place(device, rng):
    x, cos, sin = terms(rng, (2, 3, 8)), terms(rng, (2, 1, 8)), terms(rng, (2, 1, 8))
    handles = converted(device, [x, cos, sin])
    device.run("RotaryPositionEmbedding", *handles, 1, handles[0])
    expected = RECORDS["rotary_embedding"].reference(x, cos, sin, True)
    assert_array_equal(device.read(handles[0]), expected)
    refuses(device, "mode is supported only", "RotaryPositionEmbedding", x, cos, sin, 2, x)


def test_attention_with_positions_before_heads(device, rng):
    q, (k, v) = terms(rng, (1, 3, 4, 16), "f2"), terms(rng, (2, 1, 9, 2, 16), "f2") + 2
    mask = terms(rng, (1, 4, 3, 9), "f2")
    turned = (x.swapaxes(1, 2) for x in (q, k, v))
    expected = RECORDS["attention"].reference(*turned, mask, scale=0.25).swapaxes(1, 2)

    def arguments(heads=4, tokens=65535, layout="BSND"):
        numbers = heads, 0.25, tokens, tokens, layout, 2, 0, 2, 0, 0, False, 0, 0
        return [q, [k], [v], mask, *[None] * 20, *numbers]

    name = "FusedInferAttentionScoreV2"
    check(device, name, arguments(), expected, [None])
    refuses(device, "numHeads is 3", name, *arguments(heads=3), q, None)
    refuses(device, "preTokens", name, *arguments(tokens=2), q, None)
    refuses(device, "inputLayout is supported only", name, *arguments(layout="BSH"), q, None)
