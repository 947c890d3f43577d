import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from opsmith import acl
from opsmith.acl import catalogue

RNG = np.random.default_rng(0)
X, Y, Z = ([RNG.uniform(0.1, 0.9, n).astype("f4") for n in (67, 9)] for _ in range(3))
NAMES = [
    each.name.removeprefix("aclnnForeach")
    for each in catalogue.declared_in("opsmith.operators.foreach_aclnn")
]
APART = "Norm", "RoundOffNumber", "RoundOffNumberV2", "ZeroInplace", "NonFiniteCheckAndUnscale"


def listed(device, arrays):
    items = [device.tensor(x) for x in arrays]
    return acl.aclCreateTensorList(items), lambda: [device.read(x) for x in items]


def scalar(x):
    return acl.aclCreateScalar(x, acl.ACL_DOUBLE if isinstance(x, float) else acl.ACL_INT64)


def case(device, name):
    """The arguments before `out`, and the results by PyTorch."""
    x, y, z = (listed(device, arrays)[0] for arrays in (X, Y, Z))
    tx, ty, tz = ([*map(torch.tensor, arrays)] for arrays in (X, Y, Z))
    base, is_host = name.removesuffix("V2"), name.endswith("V2")
    half = scalar(0.5) if is_host else device.tensor(np.float32([0.5]))
    stem = base.removesuffix("List").removesuffix("Scalar")
    function, form = getattr(torch, f"_foreach_{stem.lower()}", None), base.removeprefix(stem)
    match stem, form:
        case "Copy", _:
            return [x], tx
        case "PowScalarAndTensor", _:
            return [scalar(0.5), x], torch._foreach_pow(0.5, tx)
        case "Lerp", "List":
            return [x, y, z], function(tx, ty, tz)
        case "Lerp", "Scalar":
            return [x, y, scalar(0.25)], function(tx, ty, 0.25)
        case "Addcmul" | "Addcdiv", "Scalar":
            return [x, y, z, half], function(tx, ty, tz, 0.5)
        case "Addcmul" | "Addcdiv", _:
            return [x, y, z, device.tensor(np.float32([2, 3]))], function(tx, ty, tz, [2, 3])
        case "Add" | "Sub", "List":
            return [x, y, half], function(tx, ty, alpha=0.5)
        case _, "List":
            return [x, y], function(tx, ty)
        case _, "Scalar":
            return [x, half], function(tx, 0.5)
        case _, "ScalarList":
            scalars = acl.aclCreateScalarList([scalar(0.25), scalar(0.75)])
            return [x, scalars], function(tx, [0.25, 0.75])
    return [x], function(tx)


def agree(found, expected):
    for each, right in zip(found, expected, strict=True):
        assert_allclose(each, right, 2e-6, 2e-7)


def test_there_are_68():
    assert len(NAMES) == 68


@pytest.mark.parametrize("name", [name for name in NAMES if name not in APART])
def test_each_operator(device, name):
    (arguments, expected), (out, read) = case(device, name), listed(device, X)
    assert device.run(f"Foreach{name}", *arguments, out) == 0
    agree(read(), expected)


def test_norms_go_into_tensors_of_one_element(device):
    (x, _), (out, read) = listed(device, X), listed(device, np.zeros((2, 1), "f4"))
    device.run("ForeachNorm", x, scalar(2), out)
    agree(read(), map(np.linalg.norm, X))
    device.refuses(561002, r"out\[0\] has shape", device.plan, "ForeachNorm", x, scalar(2), x)


def test_each_way_to_round(device):
    cells = np.float32([-2.5, -0.75, 0.5, 1.5, 2.25])
    (x, _), (out, read) = listed(device, [cells]), listed(device, [cells])
    for mode, name in {1: "round", 2: "floor", 3: "ceil", 5: "trunc", 7: "frac"}.items():
        for suffix, given in (("", device.tensor(np.int8([mode]))), ("V2", scalar(mode))):
            device.run(f"ForeachRoundOffNumber{suffix}", x, given, out)
            agree(read(), [getattr(torch, name)(torch.tensor(cells))])
    device.refuses(
        561002, "roundMode is 4", device.plan, "ForeachRoundOffNumberV2", x, scalar(4), out
    )


def test_unscaling_and_zeroing(device, thread_count):
    found, scale = device.tensor(np.float32([0])), device.tensor(np.float32([0.5]))
    for last, flag in ((4, 0), (np.inf, 1), (np.nan, 1), (4, 1)):
        x, read = listed(device, [np.float32([2, last]), *X])
        device.run("ForeachNonFiniteCheckAndUnscale", x, found, scale)
        agree(read(), [[1, last / 2], X[0] / 2, X[1] / 2])
        assert device.read(found) == flag
    device.run("ForeachZeroInplace", x)
    assert not any(each.any() for each in read())


def test_a_mistake_names_its_item(device):
    (x, _), (y, _) = listed(device, X), listed(device, [Y[0], Y[0]])
    device.refuses(561002, r"y\[1\] has shape \(67,\)", device.plan, "ForeachMulList", x, y, x)
    three = device.tensor(np.float32([1, 2, 3]))
    arguments = x, x, x, three, x
    device.refuses(
        561002, "scalars has 3 items", device.plan, "ForeachAddcmulScalarList", *arguments
    )
