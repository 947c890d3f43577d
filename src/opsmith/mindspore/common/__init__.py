"""Tensors and their dtypes."""

from opsmith.mindspore.common import dtype
from opsmith.mindspore.common.tensor import Tensor
from opsmith.mindspore.unsupported import refuse_other_names

__all__ = ["Tensor", "dtype"]
__getattr__ = refuse_other_names(__name__)
