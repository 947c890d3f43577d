"""Operators, and the means of defining one."""

from opsmith.mindspore.ops.custom import Custom
from opsmith.mindspore.ops.hybrid import kernel, ms_hybrid, ms_kernel
from opsmith.mindspore.ops.op_info_register import CustomRegOp, DataType, custom_info_register
from opsmith.mindspore.unsupported import refuse_other_names

__all__ = [
    "Custom", "CustomRegOp", "DataType", "custom_info_register", "kernel", "ms_hybrid", "ms_kernel",
]  # fmt: skip
__getattr__ = refuse_other_names(__name__)
