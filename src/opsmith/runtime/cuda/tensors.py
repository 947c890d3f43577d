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
    is_writable = False
    """Whether all its tensors are, which DLPack before version 1 cannot say."""

    def device(self, tensor: Any) -> int:
        return int(tensor.__dlpack_device__()[1])

    def stream(self, device: int) -> int:
        return _LEGACY_STREAM

    def view(self, name: str, tensor: Any, stream: int) -> np.ndarray[Any, Any]:
        """A `DeviceArray` of the tensor, which is made ready for work on a stream."""
        stream = stream or _LEGACY_STREAM
        return foreign.from_dlpack(name, tensor, writable=self.is_writable, stream=stream)

    def empty(self, like: Any, shape: Sequence[int], strides: Sequence[int], dtype: DType) -> Any:
        """A new tensor with no gaps. The strides are in cells."""
        order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
        axes = () if order == sorted(order) else tuple(map(order.index, sorted(order)))
        return self._transposed(like, tuple(shape[axis] for axis in order), axes, dtype)

    def _transposed(
        self, like: Any, shape: tuple[int, ...], axes: tuple[int, ...], dtype: DType
    ) -> Any:
        """A new row-major tensor, with its axes then permuted if there are `axes`."""
        if not hasattr(like, "__array_namespace__"):
            raise TypeError(
                f"{type(like).__name__} has no __array_namespace__, from which to get GPU memory"
            )
        space = like.__array_namespace__()
        made = space.empty(shape, dtype=getattr(space, dtype.name), device=like.device)
        return space.permute_dims(made, axes) if axes else made
