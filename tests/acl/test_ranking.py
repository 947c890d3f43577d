import numpy as np
import pytest
from numpy.testing import assert_allclose

from opsmith import acl

X = np.random.default_rng(0).integers(-9, 10, (9, 67)).astype("f4")
FIRST, LAST = X.argmin(1), X.argmax(1)


@pytest.mark.parametrize(
    ("name", "arguments", "results"),
    [
        ("ArgMax", [1, False], [LAST.astype("i4")]),
        ("ArgMin", [1, False], [FIRST]),
        ("MaxDim", [1, False], [X.max(1), LAST]),
        ("MinDim", [-1, True], [X.min(1)[:, None], FIRST[:, None]]),
        ("Max", [], [X.max()]),
        ("Min", [], [X.min()[None]]),
        ("Aminmax", [(0,), False], [X.min(0), X.max(0)]),
        ("Cumsum", [1, acl.ACL_FLOAT], [X.cumsum(1)]),
        ("Norm", [2.0, (1,), True], [np.linalg.norm(X, axis=1, keepdims=True)]),
        ("Argsort", [-1, True], [np.argsort(-X, kind="stable")]),
    ],
)
def test_each_operator(device, name, arguments, results):
    makers = {tuple: acl.aclCreateIntArray, float: lambda x: acl.aclCreateScalar(x, acl.ACL_FLOAT)}
    given = [makers[type(x)](x) if type(x) in makers else x for x in arguments]
    outs = [device.tensor(np.full_like(x, 77)) for x in results]
    device.run(name, device.tensor(X), *given, *outs)
    for out, expected in zip(outs, results, strict=True):
        assert_allclose(device.read(out), expected, 1e-6)
