"""The room that a matrix of weights needs."""

from __future__ import annotations

import math

from opsmith.acl.constants import Status
from opsmith.acl.descriptors import ARRAYS
from opsmith.acl.findings import AclError
from opsmith.acl.functions import api
from opsmith.acl.views import dtype_name, numpy_dtype
from opsmith.operators.aclnn import INT4


@api(
    "aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray *tensorShape, "
    "aclDataType dataType, size_t &weightTensorSize)"
)
def weight_size(shape: int, dtype: int) -> int:
    """In bytes. `aclnnTransMatmulWeight` leaves weights as they are, so nothing is added."""
    extents, name = ARRAYS["aclIntArray"].find(shape, "tensorShape"), dtype_name(dtype)
    bits = math.prod(extents) * (4 if name == INT4 else 8 * numpy_dtype(name).itemsize)
    if len(extents) < 2 or min(extents) < 0 or bits >> 64:
        message = f"tensorShape is {extents}, which is not the shape of a matrix"
        raise AclError(message, Status.ACLNN_ERR_PARAM_INVALID)
    return -(-bits // 8)
