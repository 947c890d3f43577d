import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import acl
from opsmith.language import Output
from opsmith.operators import aclnn as a

X = np.random.default_rng(0).integers(-2, 3, (3, 4, 5)).astype("f4")


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("ReduceSum", [(0, -1), True, acl.ACL_DOUBLE], X.sum((0, 2), "f8", keepdims=True)),
        ("Mean", [(), False, acl.ACL_FLOAT], X.mean()),
        ("Amax", [(1,), False], X.max(1)),
        ("Amin", [(2,), True], X.min(2, keepdims=True)),
        ("Prod", [acl.ACL_INT64], X.prod(dtype="i8")),
        ("ProdDim", [-1, False, acl.ACL_DT_UNDEFINED], X.prod(-1)),
        ("All", [(0,), False], X.all(0)),
        ("Any", [(), False], X.any()),
    ],
)
def test_reductions(device, name, arguments, expected):
    given = (acl.aclCreateIntArray(x) if isinstance(x, tuple) else x for x in arguments)
    out = device.tensor(np.full_like(expected, 9))
    assert device.run(name, device.tensor(X), *given, out) == 0
    assert_allclose(device.read(out), expected, rtol=1e-6)


def test_a_sum_of_halves_keeps_the_range_of_a_wider_out(device):
    x, out = device.tensor(np.ones(70001, "f2")), device.tensor(np.float32(0))
    device.run("ReduceSum", x, acl.aclCreateIntArray([]), False, acl.ACL_DT_UNDEFINED, out)
    assert device.read(out) == 70001


def test_a_result_without_axes_fits_one_cell(device):
    x, out, axes = device.tensor(X), device.tensor(np.float32([9])), acl.aclCreateIntArray
    device.run("Amax", x, axes([]), False, out)
    assert device.read(out).tolist() == [X.max()]
    device.refuses(161002, r"out has shape \(1,\)", device.plan, "Amax", x, axes([0]), False, out)


def test_a_reduction_names_the_argument_at_fault(device):
    x, out, axes = device.tensor(X), device.tensor(X[0]), acl.aclCreateIntArray
    device.refuses(161002, "dim 3 is out of b", device.plan, "Amax", x, axes([3]), False, out)
    device.refuses(161002, "out has shape", device.plan, "Amax", x, axes([1]), False, out)
    device.refuses(161002, "dtype is int4", device.plan, "Prod", x, acl.ACL_INT4, out)


@pytest.mark.parametrize("name", ["Nonzero", "NonzeroV2"])
def test_nonzero_reshapes_out_each_time(device, name):
    large = np.random.default_rng(1).integers(0, 2, (301, 263)).astype("f4")
    out = device.tensor(np.zeros((large.size, 2), "i8"))
    for array, view in [
        (large * 0, lambda x: x),
        (large, lambda x: x),
        (large, lambda x: x.T[::-1, 1:]),
        (large[:0], lambda x: x),
        (np.float32(3), lambda x: x),
    ]:
        device.run(name, device.tensor(array, view), out)
        expected = np.argwhere(view(array))
        assert_array_equal(device.read(out), expected.T if "V2" in name else expected, strict=True)


def test_alpha_broadcasts_from_the_last_axis(device):
    rgb, alpha = np.full((2, 2, 3), 200, "u1"), np.uint8([[130], [255]])
    out = device.tensor(rgb * 0)
    device.run("MrgbaCustom", device.tensor(rgb), device.tensor(alpha), out)
    assert device.read(out)[..., 0].tolist() == [[101, 200], [101, 200]]


@pytest.mark.parametrize(("dtype", "scalar"), [("f2", "f2"), (bfloat16, "f4")])
def test_dividing_halves_in_place(device, dtype, scalar):
    items = [device.tensor(np.array(x, dtype)) for x in ([3, 9], [])]
    tensors = acl.aclCreateTensorList(items)
    device.run("ForeachDivScalar", tensors, device.tensor(np.array(2, scalar)), tensors)
    assert [device.read(x).tolist() for x in items] == [[1.5, 4.5], []]


def test_a_larger_out_gets_its_first_elements(device):
    x, nines = device.tensor(np.float32([2, 4, 6])), np.full((2, 4), 9, "f4")
    dense, gapped = device.tensor(nines), device.tensor(nines, lambda x: x[:, :2])
    lists = [acl.aclCreateTensorList(items) for items in ([x, x], [dense, gapped])]
    size = device.run(
        "ForeachDivScalarV2", lists[0], acl.aclCreateScalar(2, acl.ACL_INT64), lists[1]
    )
    assert size == 12
    assert device.read(dense).tolist() == [[1, 2, 3, 9], [9, 9, 9, 9]]
    assert device.download(device.address(gapped), (2, 4)).tolist() == [[1, 2, 9, 9], [3, 9, 9, 9]]


def test_what_a_product_would_refuse(device, monkeypatch):
    def findings(soc, name, *arguments):
        monkeypatch.setenv("OPSMITH_SOC", soc)
        device.plan(name, *arguments)
        return [line.partition(": ")[2] for line in device.findings()]

    def nonzero(soc, length, dtype):
        x = acl.aclCreateTensor([length], dtype)
        return findings(soc, "Nonzero", x, acl.aclCreateTensor([length, 1], acl.ACL_INT64))

    assert nonzero("Ascend910B3", 11, acl.ACL_BF16) == []
    assert nonzero("Ascend910B", 12, acl.ACL_BF16) == [
        "Ascend910B (Atlas training) would refuse this: self has dtype bfloat16"
    ]
    assert nonzero("Ascend310P3", 1 << 28, acl.ACL_FLOAT) == []
    beyond, over = nonzero("Ascend310P3", 1 << 31, acl.ACL_FLOAT)
    assert "int32" in beyond
    assert "2 GiB" in over
    rgb, alpha = (device.tensor(np.zeros((13, n), "u1")) for n in (3, 1))
    assert findings("Ascend910B3", "MrgbaCustom", rgb, alpha, rgb) == [
        "Ascend910B3 (Atlas A2) is not listed for this operator, only Atlas inference"
    ]
    x, one = acl.aclCreateTensorList([device.tensor(X[0, 0])]), device.tensor(np.float32([1]))
    assert "only Atlas A2, Atlas A3 or" in findings("Ascend310B1", "ForeachDivScalar", x, one, x)[0]


def test_an_in_place_form_with_unsupported_arguments(device):
    def add(x, y, alpha, out: Output = None):
        for i in grid(x.shape):
            out[i] = x[i] + alpha * y[i]

    a.aclnn(
        "TestInplaceAdd",
        add,
        selfRef=a.in_place(a.tensor()),
        other=a.tensor(),
        mask=a.unused(a.tensor(), None),
        mode=a.unused(a.INT8),
        alpha=a.SCALAR,
    )
    x, y, two = device.tensor(X), device.tensor(X), acl.aclCreateScalar(2, acl.ACL_FLOAT)
    device.run("TestInplaceAdd", x, y, None, 5, two)
    assert_array_equal(device.read(x), 3 * X)
    arguments = "TestInplaceAdd", x, y, y, 5, two
    device.refuses(161002, "mask is supported only as null", device.plan, *arguments)


def test_a_kernel_that_returns_its_results(device):
    @opsmith.kernel
    def gather(x, indices):
        picked = output_tensor(indices.shape, x.dtype)
        for i in range(len(indices)):
            picked[i] = x[indices[i]]
        return picked, len(x)

    a.aclnn("TestGather", gather, x=a.tensor(), at=a.tensor(), out=a.output(), length=a.output())
    x, out, length = map(device.tensor, (np.float32([5, 6, 7]), np.float32([0, 0]), np.int32(0)))
    device.run("TestGather", x, device.tensor([2, 0]), out, length)
    assert (device.read(out).tolist(), device.read(length)) == ([7, 5], 3)

    for indices, cause in (([0, 3], "IndexError"), ([0], "out has shape (2,)")):
        device.launch("TestGather", x, device.tensor(indices), out, length)
        (finding,) = device.findings()
        assert cause in finding
        with pytest.raises(acl.AclError) as caught:
            acl.aclrtSynchronizeStream(device.stream)
        assert caught.value.status == 507015


def test_int4_comes_as_bytes(device):
    def low_nibbles(w, out: Output):
        packed, paired = w
        assert paired == (True, False)
        for i in grid(packed.shape):
            out[i] = packed[i] & 15

    a.aclnn("TestNibbles", low_nibbles, w=a.tensor("int4", formats=("FRACTAL_NZ",)), out=a.output())
    data, out = device.upload(np.uint8([0, 0x21, 0x43, 0x65, 0x87])), device.tensor(X[0, :2, :2])
    w = acl.aclCreateTensor((4, 2), acl.ACL_INT4, (1, 4), 2, acl.ACL_FORMAT_FRACTAL_NZ, data=data)
    device.run("TestNibbles", w, out)
    assert device.read(out).tolist() == [[1, 5], [3, 7]]
    device.refuses(161002, "self has dtype int4", device.plan, "Prod", w, acl.ACL_FLOAT, out)
    device.refuses(100000, "whole bytes", acl.aclCreateTensor, (3,), acl.ACL_INT4)
