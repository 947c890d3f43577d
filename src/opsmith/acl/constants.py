"""The enumerations, under their C names. The headers are written from these."""

from __future__ import annotations

import enum
from typing import Any

from opsmith.operators.aclnn import INT4, PARAM_INVALID, TILING_ERROR


class Status(enum.IntEnum):
    ACL_SUCCESS = 0
    ACL_ERROR_NONE = 0
    ACL_ERROR_INVALID_PARAM = 100000
    ACL_ERROR_UNINITIALIZE = 100001
    ACL_ERROR_REPEAT_INITIALIZE = 100002
    ACL_ERROR_INVALID_FILE = 100003
    ACL_ERROR_UNSUPPORTED_DATA_TYPE = 100026
    ACL_ERROR_FORMAT_NOT_MATCH = 100027
    ACL_ERROR_REPEAT_FINALIZE = 100037
    ACL_ERROR_RT_CONTEXT_NULL = 107002
    ACL_ERROR_BAD_ALLOC = 200000
    ACL_ERROR_API_NOT_SUPPORT = 200001
    ACL_ERROR_INVALID_DEVICE = 200002
    ACL_ERROR_MEMORY_ADDRESS_UNALIGNED = 200003
    ACL_ERROR_RESOURCE_NOT_MATCH = 200004
    ACL_ERROR_INVALID_RESOURCE_HANDLE = 200005
    ACL_ERROR_STORAGE_OVER_LIMIT = 300000
    ACL_ERROR_INTERNAL_ERROR = 500000
    ACL_ERROR_FAILURE = 500001
    ACL_ERROR_GE_FAILURE = 500002
    ACL_ERROR_RT_FAILURE = 500003
    ACL_ERROR_DRV_FAILURE = 500004
    ACL_ERROR_RT_AICORE_EXCEPTION = 507015
    ACLNN_SUCCESS = 0
    ACLNN_ERR_PARAM_NULLPTR = 161001
    ACLNN_ERR_PARAM_INVALID = PARAM_INVALID
    ACLNN_ERR_INNER_TILING_ERROR = TILING_ERROR
    ACLNN_ERR_INNER = 561103


class aclDataType(enum.IntEnum):
    ACL_DT_UNDEFINED = -1
    ACL_FLOAT = 0
    ACL_FLOAT16 = 1
    ACL_INT8 = 2
    ACL_INT32 = 3
    ACL_UINT8 = 4
    ACL_INT16 = 6
    ACL_UINT16 = 7
    ACL_UINT32 = 8
    ACL_INT64 = 9
    ACL_UINT64 = 10
    ACL_DOUBLE = 11
    ACL_BOOL = 12
    ACL_COMPLEX64 = 16
    ACL_COMPLEX128 = 17
    ACL_BF16 = 27
    ACL_INT4 = 29


class aclFormat(enum.IntEnum):
    ACL_FORMAT_UNDEFINED = -1
    ACL_FORMAT_NCHW = 0
    ACL_FORMAT_NHWC = 1
    ACL_FORMAT_ND = 2
    ACL_FORMAT_NC1HWC0 = 3
    ACL_FORMAT_FRACTAL_Z = 4
    ACL_FORMAT_NC1HWC0_C04 = 12
    ACL_FORMAT_HWCN = 16
    ACL_FORMAT_NDHWC = 27
    ACL_FORMAT_FRACTAL_NZ = 29
    ACL_FORMAT_NCDHW = 30
    ACL_FORMAT_NDC1HWC0 = 32
    ACL_FORMAT_FRACTAL_Z_3D = 33
    ACL_FORMAT_NC = 35
    ACL_FORMAT_NCL = 47


class aclrtMemcpyKind(enum.IntEnum):
    ACL_MEMCPY_HOST_TO_HOST = 0
    ACL_MEMCPY_HOST_TO_DEVICE = 1
    ACL_MEMCPY_DEVICE_TO_HOST = 2
    ACL_MEMCPY_DEVICE_TO_DEVICE = 3


class aclrtMemMallocPolicy(enum.IntEnum):
    ACL_MEM_MALLOC_HUGE_FIRST = 0
    ACL_MEM_MALLOC_HUGE_ONLY = 1
    ACL_MEM_MALLOC_NORMAL_ONLY = 2


class aclrtMemAttr(enum.IntEnum):
    ACL_DDR_MEM = 0
    ACL_HBM_MEM = 1
    ACL_HBM_MEM_HUGE = 4


class aclrtRunMode(enum.IntEnum):
    ACL_DEVICE = 0
    ACL_HOST = 1


class aclrtMemHandleType(enum.IntEnum):
    ACL_MEM_HANDLE_TYPE_NONE = 0


class aclrtMemAllocationType(enum.IntEnum):
    ACL_MEM_ALLOCATION_TYPE_PINNED = 0


class aclrtMemLocationType(enum.IntEnum):
    ACL_MEM_LOCATION_TYPE_HOST = 0
    ACL_MEM_LOCATION_TYPE_DEVICE = 1


class aclrtMemGranularityOptions(enum.IntEnum):
    ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM = 0
    ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED = 1


ENUMS: dict[str, Any] = {
    name: value for name, value in globals().items() if isinstance(value, enum.EnumType)
}

_RENAMED = {"float": "float32", "double": "float64", "bf16": "bfloat16", "int4": INT4}
DTYPE_NAMES = {
    each.value: _RENAMED.get(name := each.name.removeprefix("ACL_").lower(), name)
    for each in aclDataType
    if each is not aclDataType.ACL_DT_UNDEFINED
}
