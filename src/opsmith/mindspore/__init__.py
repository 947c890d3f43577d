"""MindSpore's spelling of Opsmith. `opsmith run` makes `import mindspore` give this package."""

from opsmith.mindspore import common, context, nn, ops
from opsmith.mindspore.common import Tensor, dtype
from opsmith.mindspore.common.dtype import *  # noqa: F403
from opsmith.mindspore.context import (
    GRAPH_MODE,
    PYNATIVE_MODE,
    get_context,
    set_context,
    set_device,
)
from opsmith.mindspore.ops.gradients import grad, value_and_grad
from opsmith.mindspore.unsupported import refuse_other_names

tensor = Tensor

__all__ = [
    "GRAPH_MODE", "PYNATIVE_MODE", "Tensor", "common", "context", "dtype", "get_context", "grad",
    "nn", "ops", "set_context", "set_device", "tensor", "value_and_grad",
]  # fmt: skip
__all__ += dtype.__all__
__getattr__ = refuse_other_names(__name__)
