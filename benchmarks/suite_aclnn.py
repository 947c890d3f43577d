"""Cases of the other suites through `aclnn`: both phases and a synchronise, called from C.

The result has its memory already, as `aclnn` requires. The peers are called from Python.
"""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import suite_elementwise
import suite_products
import suite_tensors

PEERS = ["torch", "numpy"]
BESIDE = ["python"]
"""Opsmith's own function."""
SOURCE = Path(__file__).with_name("aclnn.c")
SDK = SOURCE.parent.parent / "build" / "benchmark-sdk"
OUT, ONE = object(), np.ones(1, np.float32)


def convolution(x, weight, bias, stride, padding, groups):
    steps = [(each,) * (x.ndim - 2) for each in (stride, padding, 1)]
    return "Convolution", x, weight, bias, *steps, False, (0,) * (x.ndim - 2), groups, OUT, 0


def attention(query, key, value, causal):
    heads = query.shape[1], query.shape[-1] ** -0.5, 65535, 65535, "BNSD", key.shape[1]
    tensors = query, [key], [value], *[None] * 21
    return "FusedInferAttentionScoreV2", *tensors, *heads, *[0] * 7, OUT, None


FORMS = {
    "add": lambda x, y: ("Add", x, y, np.float32(1), OUT),
    "multiply": lambda x, y: ("Mul", x, y, OUT),
    "exp": lambda x: ("Exp", x, OUT),
    "gelu": lambda x: ("Gelu", x, OUT),
    "argmax": lambda x, axis: ("ArgMax", x, axis, False, OUT),
    "foreach.add": lambda x, y: ("ForeachAddList", x, y, ONE, OUT),
    "foreach.addcdiv": lambda x, y, z, value: ("ForeachAddcdivScalar", x, y, z, ONE * value, OUT),
    "foreach.norm": lambda x: ("ForeachNorm", x, np.float32(2), OUT),
    "foreach.sqrt": lambda x: ("ForeachSqrt", x, OUT),
    "softmax": lambda x, axis: ("Softmax", x, axis, OUT),
    "layer_norm": lambda *given: ("LayerNorm", *given, 1e-5, OUT, None, None),
    "rms_norm": lambda x, weight: ("RmsNorm", x, weight, 1e-6, OUT, None),
    "take": lambda x, indices, axis: ("IndexSelect", x, axis, indices, OUT),
    "concatenate": lambda tensors, axis: ("Cat", list(tensors), axis, OUT),
    "transpose": lambda x, axes: ("Permute", x, axes, OUT),
    "matmul": lambda a, b: ("Matmul", a, b, OUT, 0),
    "convolution": convolution,
    "attention": attention,
}
"""From the arguments of a Python function, the name and the arguments of its `aclnn` form."""


@functools.cache
def start():
    from opsmith import acl
    from opsmith.acl.sdk.folder import write_sdk

    write_sdk(SDK)
    acl.aclrtSetDevice(0)
    return acl


class Device:
    """Descriptors for one case. Its memory is freed with it."""

    def __init__(self):
        self.acl, self.addresses = start(), []

    def __del__(self):
        for address in self.addresses:
            self.acl.aclrtFree(address)

    def copy(self, value):
        if isinstance(value, list):
            return [*map(self.copy, value)]
        dense = np.array(value, order="K")
        self.addresses.append(address := self.acl.aclrtMalloc(dense.nbytes))
        ctypes.memmove(address, dense.ctypes.data, dense.nbytes)
        cells = (ctypes.c_char * dense.nbytes).from_address(address)
        return np.ndarray(dense.shape, dense.dtype, cells, 0, dense.strides)

    def describe(self, value):
        from opsmith.acl.constants import DTYPE_NAMES

        if isinstance(value, list):
            return self.acl.aclCreateTensorList([*map(self.describe, value)])
        if isinstance(value, tuple):
            return self.acl.aclCreateIntArray(value)
        code = next(code for code, name in DTYPE_NAMES.items() if name == value.dtype.name)
        if isinstance(value, np.generic):
            return self.acl.aclCreateScalar(value.item(), code)
        strides = [step // value.itemsize for step in value.strides]
        return self.acl.aclCreateTensor(value.shape, code, strides, 0, data=value.ctypes.data)

    def in_c(self, value):
        if isinstance(value, str):
            return f'"{value}"'
        if value is None or type(value) in (bool, int, float):
            return repr(+(value or 0))
        return f"(void *){self.describe(value)}"


def from_c(case, *arrays):
    import opsmith
    from opsmith.operators.aclnn import DECLARATIONS

    device = Device()
    operator = functools.reduce(getattr, case.name.split("."), opsmith)
    with mock.patch(f"opsmith.{case.name}", wraps=operator) as spy:
        result = case.contestants["opsmith"](*arrays)()
    result = device.copy(cleared(result))
    name, *given = FORMS[case.name](*spy.call_args.args, **spy.call_args.kwargs)
    placed = (device.copy(x) if isinstance(x, list | np.ndarray) else x for x in given)
    macros = {
        "HEADER": f'"aclnnop/aclnn_{DECLARATIONS[f"aclnn{name}"].headers[0]}.h"',
        "PLAN": f"aclnn{name}GetWorkspaceSize",
        "LAUNCH": f"aclnn{name}",
        "ARGUMENTS": ",".join(device.in_c(result if x is OUT else x) for x in placed),
    }
    command = ["cc", "-shared", "-fPIC", *(f"-D{x}={y}" for x, y in macros.items()), SOURCE]
    command += f"-I{SDK}/include", f"-L{SDK}/lib64", "-lascendcl"
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, "-o", library := f"{folder}/call.so"], check=True)
        whole = ctypes.CDLL(library).call
    return lambda device=device: whole() or result


def cleared(value):
    return [*map(cleared, value)] if isinstance(value, list) else np.zeros_like(value)


def cases():
    for suite in (suite_elementwise, suite_tensors, suite_products):
        for case in suite.cases():
            if case.name in FORMS and "causal" not in case.size:
                ours = {
                    "opsmith": functools.partial(from_c, case),
                    "python": case.contestants["opsmith"],
                }
                yield case._replace(contestants=case.contestants | ours)
