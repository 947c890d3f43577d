"""A call's CUDA tensors. NumPy never sees their memory: an empty array stands in for each."""

from __future__ import annotations

import functools
from array import array
from typing import Any

import numpy as np

from opsmith.ir.dtypes import DType
from opsmith.jit.arguments import Adapter, require_extents
from opsmith.jit.frameworks import framework_of, library_of
from opsmith.runtime.cuda.session import Stream
from opsmith.runtime.cuda.tensors import DeviceLibrary, DeviceTensor

Array = np.ndarray[Any, Any]


class DeviceAdapter(Adapter):
    def __init__(self, stream: Stream) -> None:
        super().__init__()
        self.stream = stream
        self._tensors: dict[int, tuple[Array, DeviceTensor, DeviceLibrary]] = {}

    def tensor(self, stand_in: Array) -> DeviceTensor:
        return self._tensors[id(stand_in)][1]

    def touch(self, stand_in: Array) -> None:
        self._tensors[id(stand_in)][2].touch(self.original(stand_in))

    def replacement(self, stand_in: Array, tensor: DeviceTensor) -> Array:
        """A stand-in for other memory, which a kernel's result still shows as the caller's."""
        new = self._added(tensor, self._tensors[id(stand_in)][2])
        self._originals[id(new)] = self.original(stand_in)
        return new

    def describe(self, leaves: list[Any], words: array[int]) -> None:
        """Put the tensors' own words in place of the stand-ins'."""
        position = 0
        for leaf in leaves:
            if type(leaf) is not np.ndarray:
                position += 1
                continue
            _, _, address, writable, shape, strides = self.tensor(leaf)
            own = array("q", (address, writable, *shape, *strides))
            words[position : position + len(own)] = own
            position += len(own)

    def _view(self, name: str, value: Any) -> Array:
        stream, library = self.stream, library_of(value)
        if library is None or library.device(value) != stream.device.number:
            framework = framework_of(value.__class__)
            where = framework.device(value) if framework else "cpu"
            where = f"cuda:{library.device(value)}" if library else where
            raise TypeError(
                f"{name} is on {where}, but another tensor is on cuda:{stream.device.number}: move "
                "it there first"
            )
        if library is stream.library:
            tensor = library.describe(name, value, stream.handle)
        else:  # DLPack orders its library's earlier work before this, but not the later.
            tensor = DeviceLibrary.describe(library, name, value, stream.handle)
            stream.must_wait = True
        require_extents(name, tensor.shape)
        if tensor.address % tensor.dtype.size or any(n % tensor.dtype.size for n in tensor.strides):
            raise ValueError(f"{name} is not aligned for {tensor.dtype}, as a GPU needs: copy it")
        return self._added(tensor, library)

    def _added(self, tensor: DeviceTensor, library: DeviceLibrary) -> Array:
        stand_in = np.empty((0,) * len(tensor.shape), _numpy(tensor.dtype))
        self._tensors[id(stand_in)] = stand_in, tensor, library
        return stand_in


@functools.cache
def _numpy(dtype: DType) -> np.dtype[Any]:
    return dtype.numpy
