"""The libraries that own tensors on a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.ir.dtypes import DType
from opsmith.runtime import foreign

_LEGACY_STREAM = 1
"""The default stream, to DLPack and to the driver alike."""


class DeviceLibrary:
    """As it stands, this serves any DLPack producer that has an array namespace."""

    follows_stream = False
    """Whether it works, and frees memory, in the order of `stream`. If not, a call has to wait."""

    def device(self, tensor: Any) -> int:
        return int(tensor.__dlpack_device__()[1])

    def stream(self, device: int) -> int:
        return _LEGACY_STREAM

    def view(self, name: str, tensor: Any, stream: int) -> np.ndarray[Any, Any]:
        """A `DeviceArray` of the tensor, which is made ready for work on a stream."""
        return foreign.from_dlpack(name, tensor, stream=stream or _LEGACY_STREAM)

    def empty(self, like: Any, shape: Sequence[int], strides: Sequence[int], dtype: DType) -> Any:
        """A new tensor with no gaps. The strides are in cells."""
        if not hasattr(like, "__array_namespace__"):
            raise TypeError(
                f"{type(like).__name__} has no __array_namespace__, from which to get GPU memory"
            )
        space, (stored, axes) = like.__array_namespace__(), as_transposed(shape, strides)
        made = space.empty(stored, dtype=getattr(space, dtype.name), device=like.device)
        return space.permute_dims(made, axes) if axes else made


def as_transposed(
    shape: Sequence[int], strides: Sequence[int]
) -> tuple[Sequence[int], tuple[int, ...]]:
    """The shape of a row-major tensor, and any transposition that gives it these strides."""
    if list(strides) == sorted(strides, reverse=True):
        return shape, ()
    order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    return tuple(shape[axis] for axis in order), tuple(map(order.index, range(len(shape))))
