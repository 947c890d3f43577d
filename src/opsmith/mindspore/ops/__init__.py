"""Operators, and the means of defining one."""

from opsmith.mindspore.ops.custom import Custom
from opsmith.mindspore.ops.gradients import GradOperation, stop_gradient
from opsmith.mindspore.ops.hybrid import kernel, ms_hybrid, ms_kernel
from opsmith.mindspore.ops.op_info_register import CustomRegOp, DataType, custom_info_register
from opsmith.mindspore.ops.reductions import (
    ReduceAll,
    ReduceAny,
    ReduceMax,
    ReduceMean,
    ReduceMin,
    ReduceProd,
    ReduceSum,
)
from opsmith.mindspore.ops.searching import nonzero
from opsmith.mindspore.unsupported import refuse_other_names

__all__ = [
    "Custom", "CustomRegOp", "DataType", "GradOperation", "ReduceAll", "ReduceAny", "ReduceMax",
    "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "custom_info_register", "kernel",
    "ms_hybrid", "ms_kernel", "nonzero", "stop_gradient",
]  # fmt: skip
__getattr__ = refuse_other_names(__name__)
