import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn import functional as f

from opsmith import acl

X, Y = np.random.default_rng(0).uniform(-3, 3, (2, 67)).astype("f4")
P = abs(X)
FORMS = {
    "Add": (lambda x, y, a: x + a * y, X, Y, 0.5),
    "Sub": (lambda x, y, a: x - a * y, X, Y, 0.5),
    "Adds": (lambda x, y, a: x + a * y, X, 3.0, 0.5),
    "Subs": (lambda x, y, a: x - a * y, X, 3.0, 0.5),
    "Mul": (torch.mul, X, Y),
    "Div": (torch.div, X, Y),
    "Muls": (torch.mul, X, 3.0),
    "Divs": (torch.div, X, 3.0),
    "PowTensorTensor": (torch.pow, P, Y),
    "Threshold": (f.threshold, X, 0.5, -7.0),
    "ClampMax": (torch.clamp_max, X, 0.5),
    **{name: (getattr(torch, name.lower()), X) for name in ("Exp", "Sin", "Cos")},
}
OTHERS = {
    **{x: (getattr(torch, x.lower()), X) for x in ("Abs", "Neg", "Sign", "Tanh", "Sigmoid")},
    **{x: (getattr(torch, x.lower()), P) for x in ("Log", "Sqrt")},
    **{x: (getattr(f, x.lower()), X) for x in ("Relu", "Silu", "Gelu", "Hardsigmoid", "Hardswish")},
    "Clamp": (torch.clamp, X, -1.0, 2.0),
    "ClampMin": (torch.clamp_min, X, 0.5),
    "PowScalarTensor": (torch.pow, 2.0, X),
    "EqTensor": (torch.eq, X, P),
    "GtScalar": (torch.gt, X, 0.5),
    "Elu": (torch.ops.aten.elu, X, 1.5, 0.5, 2.0),
    "LeakyRelu": (f.leaky_relu, X, 0.25),
    "Softplus": (f.softplus, X, 2.0, 5.0),
    "GeluV2": (lambda x, _: f.gelu(x, approximate="tanh"), X, 1),
    "Cast": (lambda x, _: x.half(), X, acl.ACL_FLOAT16),
}


def described(device, x):
    if isinstance(x, np.ndarray):
        return device.tensor(x)
    return acl.aclCreateScalar(x, acl.ACL_FLOAT) if isinstance(x, float) else x


@pytest.mark.parametrize("name", [*FORMS, *(f"Inplace{x}" for x in FORMS), *OTHERS])
def test_each_operator(device, name):
    function, *arguments = (FORMS | OTHERS)[name.removeprefix("Inplace")]
    expected = function(*(torch.tensor(x) if np.ndim(x) else x for x in arguments))
    given = [described(device, x) for x in arguments]
    out = [] if name.startswith("Inplace") else [device.tensor(X * 0)]
    assert device.run(name, *given, *out) == 0
    assert_allclose(device.read([*out, *given][0]), expected, 2e-6, 1e-6)


def test_a_mask_of_halves_is_added_to_a_view(device):
    scores, mask = np.ones((2, 1, 3, 9), "f4"), np.arange(15, dtype="f2").reshape(1, 3, 5)
    x = device.tensor(scores, lambda x: x[..., :5])
    device.run("InplaceAdd", x, device.tensor(mask), described(device, 2.0))
    scores[..., :5] += 2 * mask
    assert_allclose(device.download(device.address(x), scores.shape), scores)
    arguments = device.tensor(mask), x, described(device, 2.0)
    device.refuses(161002, "selfRef has shape", device.plan, "InplaceAdd", *arguments)


def test_gated_units(device):
    x = X[:60].reshape(3, 20)
    first, second = torch.tensor(x).chunk(2, 1)
    out, gate = device.tensor(x[:, :10]), device.tensor(x[:, :10])
    device.run("SwiGlu", device.tensor(x), 1, out)
    assert_allclose(device.read(out), f.silu(first) * second, 2e-6, 1e-6)
    device.run("GeGluV3", device.tensor(x), -1, 0, True, out, gate)
    assert_allclose(device.read(out), f.gelu(first, approximate="tanh") * second, 2e-6, 1e-6)
    device.run("GeGluV3", device.tensor(x), -1, 1, False, out, gate)
    assert_allclose(device.read(gate), f.gelu(second), 2e-6, 1e-6)
    assert_allclose(device.read(out), f.gelu(second) * first, 2e-6, 2e-6)
    device.refuses(161002, "approximate is supported only", device.plan, "GeluV2", out, 2, out)
