"""Plain loops against libraries' own routines: BLAS, PyTorch, `torch.compile` and JAX."""

from functools import partial

import loops
import nests
import numpy as np
import suite_kernels
from cases import Case
from suite_kernels import inputs, with_opsmith
from suite_nests import normal

PEERS = ["numpy", "torch", "torch-compile", "jax"]
BESIDE = []


def with_torch(name, *arrays, compiled):
    import torch
    from torch.nn import functional

    function = {
        "softmax": lambda x: functional.softmax(x, -1),
        "layer_norm": lambda x, weight, bias: functional.layer_norm(x, x.shape[1:], weight, bias),
        "gelu": lambda x: functional.gelu(x, approximate="tanh"),
    }[name]
    chosen = torch.compile(function, dynamic=False) if compiled else function
    return partial(chosen, *map(torch.from_numpy, arrays))


def with_jax(name, *arrays):
    import jax

    function = {
        "softmax": jax.nn.softmax,
        "layer_norm": lambda x, weight, bias: jax.nn.standardize(x) * weight + bias,
        "gelu": jax.nn.gelu,
    }[name]
    compiled, held = jax.jit(function), [jax.numpy.array(x) for x in arrays]
    return lambda: compiled(*held).block_until_ready()


def cases():
    both = {"opsmith": partial(with_opsmith, nests.matmul), "numpy": partial(partial, np.matmul)}
    for n in (256, 383, 512, 777, 1024, 1531, 2048):
        yield Case("matmul", str(n), partial(normal, (n, n), (n, n)), np.matmul, both, 1e-4)
    for name in ("softmax", "layer_norm", "gelu"):
        kinds, plain = suite_kernels.KERNELS[name]
        contestants = {
            "opsmith": partial(with_opsmith, getattr(loops, name)),
            "torch": partial(with_torch, name, compiled=False),
            "torch-compile": partial(with_torch, name, compiled=True),
            "jax": partial(with_jax, name),
        }
        for size, shape in (suite_kernels.SIZES | {"medium": (2003, 1021)}).items():
            yield Case(name, size, partial(inputs, kinds, shape), plain, contestants, 1e-4)
