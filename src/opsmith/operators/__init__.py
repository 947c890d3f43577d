"""The library: each operator is a kernel and a declaration, in the file of its family."""

from __future__ import annotations

import importlib
from typing import Any

FAMILIES = {
    "elementwise": (
        *("abs", "negative", "sign", "exp", "log", "sqrt", "sin", "cos", "tanh", "sigmoid", "clip"),
        *("add", "subtract", "multiply", "divide", "power", "maximum", "minimum", "equal"),
        *("greater", "astype", "relu", "leaky_relu", "threshold", "elu", "softplus", "silu"),
        *("gelu", "hardsigmoid", "hardswish", "swiglu", "geglu"),
    ),
    "reductions": ("sum", "mean", "prod", "max", "min", "all", "any", "minmax", "norm", "cumsum"),
    "ranking": ("argmax", "argmin", "max_with_index", "min_with_index", "argsort"),
    "searching": ("nonzero",),
    "norms": (
        *("softmax", "log_softmax", "softmax_cross_entropy"),
        *("layer_norm", "group_norm", "rms_norm", "add_rms_norm"),
    ),
    "indexing": ("take", "index_copy", "index_fill"),
    "copies": (
        *("copy", "full_like", "zeros_like", "arange", "tile", "repeat"),
        *("transpose", "slice_copy", "roll", "tril", "triu"),
    ),
    "joining": ("concatenate",),
    "padding": ("pad",),
    "images": ("premultiply_alpha",),
    "products": ("matmul", "quantised_matmul", "solve_triangular"),
    "convolutions": ("convolution", "transposed_convolution", "unfold"),
    "pooling": ("max_pool", "avg_pool", "upsample_nearest"),
    "transformers": ("attention", "rotary_embedding"),
    "foreach": ("foreach",),
}
"""What each file adds to `opsmith`. One that gives its own name is a namespace there."""

C_ONLY = ("foreach_aclnn",)
"""The files that only declare `aclnn` operators."""

HOMES = {name: family for family, names in FAMILIES.items() for name in names}


def load(name: str) -> Any:
    module = importlib.import_module(f"{__name__}.{HOMES[name]}")
    return module if name == HOMES[name] else getattr(module, name)
