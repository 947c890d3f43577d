"""Every call that Opsmith makes of the CUDA driver."""

from __future__ import annotations

import ctypes
import functools
import importlib
from array import array
from typing import Any

from opsmith.backends.cuda.program import ARCHITECTURES
from opsmith.ir.gpu import BLOCK


class CudaError(RuntimeError):
    """The driver is missing, or has refused something."""


@functools.cache
def bindings() -> Any:
    try:
        return importlib.import_module("cuda.bindings.driver")
    except ImportError as error:
        raise ImportError(
            'CUDA tensors need NVIDIA\'s bindings: pip install "opsmith[cuda]"'
        ) from error


@functools.cache
def device(number: int) -> Device:
    return Device(bindings(), number)


class Device:
    """A GPU's primary context, which PyTorch and CuPy also use. Enter it to call the methods."""

    def __init__(self, api: Any, number: int) -> None:
        self._api, self.number = api, number
        try:
            self._call(api.cuInit, 0)
        except RuntimeError as error:  # The bindings raise this if there is no library.
            raise CudaError(f"NVIDIA's driver is missing or cannot start: {error}") from error
        handle, attribute = self._call(api.cuDeviceGet, number), api.CUdevice_attribute
        major, minor = (
            self._call(api.cuDeviceGetAttribute, each, handle)
            for each in (
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        if not (suited := [each for each in ARCHITECTURES if each <= major * 10 + minor]):
            raise CudaError(
                f"cuda:{number} has compute capability {major}.{minor}, and 7.0 is needed"
            )
        self.target = f"sm_{max(suited)}"
        self._context = self._call(api.cuDevicePrimaryCtxRetain, handle)
        # Never unloaded, because a stream or a captured graph may yet run them.
        self._modules: dict[str, Any] = {}
        self._functions: dict[tuple[str, str], Any] = {}

    def __enter__(self) -> None:
        self._call(self._api.cuCtxPushCurrent, self._context)

    def __exit__(self, *raised: object) -> None:
        self._api.cuCtxPopCurrent()

    def launch(self, ptx: str, name: str, blocks: int, words: array[int], stream: int) -> None:
        """Each of the kernel's parameters is one word."""
        function = self._functions.get((ptx, name))
        if function is None:
            function = self._functions[ptx, name] = self._function(ptx, name)
        start, count = words.buffer_info()
        pointers = array("Q", range(start, start + count * words.itemsize, words.itemsize))
        sizes = blocks, 1, 1, BLOCK, 1, 1
        self._call(self._api.cuLaunchKernel, function, *sizes, 0, stream, pointers, 0)

    def clear(self, address: int, size: int, stream: int) -> None:
        self._call(self._api.cuMemsetD8Async, address, 0, size, stream)

    def write(self, address: int, words: array[int], stream: int) -> None:
        """The driver has staged a copy of pageable memory by the time it returns."""
        self._call(self._api.cuMemcpyHtoDAsync, address, words, len(words) * words.itemsize, stream)

    def read(self, address: int, size: int, stream: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        self._call(self._api.cuMemcpyDtoHAsync, ctypes.addressof(buffer), address, size, stream)
        self.wait(stream)
        return buffer.raw

    def wait(self, stream: int) -> None:
        self._call(self._api.cuStreamSynchronize, stream)

    def is_capturing(self, stream: int) -> bool:
        return bool(int(self._call(self._api.cuStreamIsCapturing, stream)))

    def _function(self, ptx: str, name: str) -> Any:
        if ptx not in self._modules:
            self._modules[ptx] = self._call(self._api.cuModuleLoadData, ptx.encode() + b"\0")
        return self._call(self._api.cuModuleGetFunction, self._modules[ptx], name.encode())

    def _call(self, function: Any, *arguments: Any) -> Any:
        """The bindings give a tuple: a status, and the result if there is one."""
        answer = function(*arguments)
        if int(status := answer[0]):
            kind = MemoryError if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else CudaError
            raise kind(f"{function.__name__} failed on cuda:{self.number} with {status.name}")
        return answer[-1]
