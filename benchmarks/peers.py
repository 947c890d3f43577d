"""How each library spells the operators. Each method gives the call to time, on its arrays."""

from functools import partial

import numpy as np


class Opsmith:
    def __init__(self):
        import opsmith

        self.o = opsmith

    def reduce(self, name, axis, x):
        return partial(getattr(self.o, name), x, axis)

    def nonzero(self, x):
        return partial(self.o.nonzero, x)

    def premultiply(self, rgb, alpha):
        return partial(self.o.premultiply_alpha, rgb, alpha)

    def div(self, tensors):
        return partial(self.o.foreach.div, tensors, 1.2)


class NumPy:
    def reduce(self, name, axis, x):
        return partial(getattr(x, name), axis)

    def nonzero(self, x):
        # Its index arrays are the columns of one N x D array.
        return lambda: x.nonzero()[0].base

    def premultiply(self, rgb, alpha):
        return lambda: (np.multiply(rgb, alpha, dtype=np.uint16) // 255).astype(np.uint8)

    def div(self, tensors):
        return lambda: [x / 1.2 for x in tensors]


class Torch:
    def __init__(self):
        import torch

        self.torch = torch

    def tensor(self, x):
        if x.dtype.name == "bfloat16":
            return self.torch.from_numpy(x.view(np.int16)).view(self.torch.bfloat16)
        return self.torch.from_numpy(x)

    def reduce(self, name, axis, x):
        torch, t = self.torch, self.tensor(x)
        function = getattr(torch, {"max": "amax", "min": "amin"}.get(name, name))
        if name == "mean" and not t.is_floating_point():
            function = partial(function, dtype=torch.float64)
        if axis is None:
            return partial(function, t)
        if name != "prod":
            return partial(function, t, axis)

        def product():
            result = t
            for each in sorted(axis, reverse=True):
                result = result.prod(each)
            return result

        return product

    def nonzero(self, x):
        return partial(self.torch.nonzero, self.tensor(x))

    def premultiply(self, rgb, alpha):
        colour, opacity, torch = self.tensor(rgb), self.tensor(alpha), self.torch
        return lambda: (colour.to(torch.int32) * opacity // 255).to(torch.uint8)

    def div(self, tensors):
        return partial(self.torch._foreach_div, [*map(self.tensor, tensors)], 1.2)


def owner(x):
    return x if x.base is None else x.base


def cut(x):
    """The subscript that gives a view of part of the last axis."""
    if x.base is None:
        return ...
    start, step = (x.ctypes.data - x.base.ctypes.data) // x.itemsize, x.strides[-1] // x.itemsize
    return ..., slice(start, start + step * (x.shape[-1] - 1) + 1, step)


class Jax:
    """Jitted. It has no views, so it gets the array that a view is cut from, and cuts it itself."""

    def __init__(self):
        import jax

        jax.config.update("jax_enable_x64", True)
        self.jax = jax

    def jitted(self, function, *arrays):
        owners = {id(owner(x)): self.jax.numpy.array(owner(x)) for x in arrays}
        places, held = [[*owners].index(id(owner(x))) for x in arrays], [*owners.values()]

        @self.jax.jit
        def compiled(*wholes):
            return function(*(wholes[n][cut(x)] for n, x in zip(places, arrays, strict=True)))

        return lambda: compiled(*held).block_until_ready()

    def reduce(self, name, axis, x):
        return self.jitted(partial(getattr(self.jax.numpy, name), axis=axis), x)

    def premultiply(self, rgb, alpha):
        return self.jitted(lambda c, a: (c.astype("uint16") * a // 255).astype("uint8"), rgb, alpha)

    def div(self, tensors):
        compiled = self.jax.jit(lambda xs: [x / 1.2 for x in xs])
        held = [self.jax.numpy.array(x) for x in tensors]
        return lambda: self.jax.block_until_ready(compiled(held))


class OpenCv:
    """It rounds to the nearest, so it may differ by one."""

    def __init__(self):
        import cv2

        self.cv2 = cv2

    def premultiply(self, rgb, alpha):
        cv2, grey = self.cv2, alpha[..., 0]
        if rgb.base is not None and rgb.base is alpha.base:
            return lambda: cv2.cvtColor(rgb.base, cv2.COLOR_RGBA2mRGBA)[..., :3]
        return lambda: cv2.multiply(rgb, cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), scale=1 / 255)


class MindSpore:
    def __init__(self):
        import mindspore

        self.ms = mindspore

    def reduce(self, name, axis, x):
        operator, t = getattr(self.ms.ops, f"Reduce{name.title()}")(), self.ms.Tensor(x)
        return lambda: operator(t, () if axis is None else axis).asnumpy()

    def nonzero(self, x):
        t = self.ms.Tensor(x)
        return lambda: self.ms.ops.nonzero(t).asnumpy()


LIBRARIES = {
    "opsmith": Opsmith,
    "numpy": NumPy,
    "torch": Torch,
    "jax": Jax,
    "opencv": OpenCv,
    "mindspore": MindSpore,
}


def contestants(method, *settings, libraries=LIBRARIES):
    def contestant(library, *arguments):
        return getattr(library(), method)(*settings, *arguments)

    return {n: partial(contestant, each) for n, each in libraries.items() if hasattr(each, method)}
