"""Opsmith's other interfaces, as contestants. A method gives None for a case that one lacks."""

import ctypes
import weakref
from functools import partial

import numpy as np
from peers import Opsmith, Torch, contestants, owner


class OnTorch(Opsmith):
    def __init__(self):
        super().__init__()
        self.tensor = Torch().tensor

    def reduce(self, name, axis, x):
        return super().reduce(name, axis, self.tensor(x))

    def nonzero(self, x):
        return super().nonzero(self.tensor(x))

    def premultiply(self, rgb, alpha):
        return super().premultiply(self.tensor(rgb), self.tensor(alpha))

    def div(self, tensors):
        return super().div([*map(self.tensor, tensors)])


class AsMindSpore:
    def __init__(self):
        import opsmith.mindspore

        self.ms = opsmith.mindspore

    def reduce(self, name, axis, x):
        if name in ("sum", "mean", "prod") and "float" not in x.dtype.name:
            return None  # It keeps the dtype, which is another job than the peers'.
        operator = getattr(self.ms.ops, f"Reduce{name.title()}")()
        return partial(operator, self.ms.Tensor.from_numpy(x), () if axis is None else axis)

    def nonzero(self, x):
        return partial(self.ms.ops.nonzero, self.ms.Tensor.from_numpy(x))


class Aclnn:
    """`opsmith.acl`: both phases and a synchronise, into outputs that are already allocated."""

    def __init__(self):
        from opsmith import acl

        self.acl = acl
        acl.aclrtSetDevice(0)
        self.stream = self.kept(acl.aclrtCreateStream(), acl.aclrtDestroyStream)

    def kept(self, handle, release):
        weakref.finalize(self, release, handle)
        return handle

    def placed(self, x, *, in_list=False):
        """A descriptor of a copy on the device in the same layout, and an array that shows it."""
        acl, whole = self.acl, owner(x)
        memory = self.kept(acl.aclrtMalloc(size := max(whole.nbytes, 1)), acl.aclrtFree)
        acl.aclrtMemcpy(
            memory, size, whole.ctypes.data, whole.nbytes, acl.ACL_MEMCPY_HOST_TO_DEVICE
        )
        names = {"float32": "FLOAT", "float64": "DOUBLE", "bfloat16": "BF16"}
        self.code = getattr(acl, f"ACL_{names.get(x.dtype.name, x.dtype.name.upper())}")
        start, steps = x.ctypes.data - whole.ctypes.data, [n // x.itemsize for n in x.strides]
        tensor = acl.aclCreateTensor(x.shape, self.code, steps, start // x.itemsize, data=memory)
        if not in_list:
            self.kept(tensor, acl.aclDestroyTensor)
        buffer = (ctypes.c_char * size).from_address(memory)
        return tensor, np.ndarray(x.shape, x.dtype, buffer, start, x.strides)

    def phases(self, name, result, *arguments):
        acl = self.acl
        plan, run = getattr(acl, f"aclnn{name}GetWorkspaceSize"), getattr(acl, f"aclnn{name}")
        size, executor = plan(*arguments)
        workspace = self.placed(np.empty(size, np.uint8))[1].ctypes.data

        def call():
            run(workspace, *plan(*arguments), self.stream)
            acl.aclrtSynchronizeStream(self.stream)
            return result

        run(workspace, size, executor, self.stream)
        return call

    def reduce(self, name, axis, x):
        if name == "prod":
            return None  # Its operators take one axis or all.
        right = np.asarray(Opsmith().reduce(name, axis, x)())
        tensor, (out, result) = self.placed(x)[0], self.placed(np.empty_like(right))
        axes = self.kept(self.acl.aclCreateIntArray(axis or ()), self.acl.aclDestroyIntArray)
        operator = {"sum": "ReduceSum", "max": "Amax", "min": "Amin"}.get(name, name.title())
        dtype = [self.code] * (name in ("sum", "mean"))
        return self.phases(operator, result, tensor, axes, False, *dtype, out)

    def nonzero(self, x):
        tensor, (out, room) = self.placed(x)[0], self.placed(np.empty((x.size, x.ndim), np.int64))
        return self.phases("Nonzero", room[: np.count_nonzero(x)], tensor, out)

    def premultiply(self, rgb, alpha):
        if not rgb.flags.c_contiguous:
            return None
        inputs, (out, result) = (self.placed(x)[0] for x in (rgb, alpha)), self.placed(rgb)
        return self.phases("MrgbaCustom", result, *inputs, out)

    def div(self, tensors):
        if tensors[0].dtype == np.float64:
            return None

        def listed():
            handles, arrays = zip(*(self.placed(x, in_list=True) for x in tensors), strict=True)
            made = self.acl.aclCreateTensorList(handles)
            return self.kept(made, self.acl.aclDestroyTensorList), arrays

        divisor = np.array([1.2], np.float16 if tensors[0].dtype == np.float16 else np.float32)
        (inputs, _), (outputs, results) = listed(), listed()
        return self.phases("ForeachDivScalar", results, inputs, self.placed(divisor)[0], outputs)


INTERFACES = {"on-torch": OnTorch, "as-mindspore": AsMindSpore, "aclnn": Aclnn}


def everyone(method, *settings):
    return contestants(method, *settings) | contestants(method, *settings, libraries=INTERFACES)
