"""The calls that Python makes of the CUDA driver, and the handing of the others to native code."""

from __future__ import annotations

import ctypes
import functools
import importlib
from typing import Any, NoReturn

from opsmith.backends.cuda.program import ARCHITECTURES, Program
from opsmith.runtime import dispatch, library
from opsmith.runtime.cuda.records import DRIVER_FUNCTIONS

CAPTURE_UNSUPPORTED = 900
_OUT_OF_MEMORY = 2
_INTERFACE = 12000
"""The version of CUDA whose signatures native code uses."""

_devices: dict[int, tuple[bytes, Device]] = {}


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


def symbols() -> dict[str, int]:
    """All that a program's host code may call."""
    return library.symbols() | library.extension("opsmith.runtime.native.cuda")


def device(number: int) -> Device:
    if number not in _devices:
        made = Device(bindings(), number)
        _devices.setdefault(number, (made.record, made))
        ctypes.c_int64.from_address(library.symbols()["opsmith_devices"]).value = id(_devices)
    return _devices[number][1]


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
        self._loaded: dict[Program, bytes] = {}
        self._refusal = self._refuse  # The record has its address.
        head = int(self._context), id(self._refusal), symbols()["opsmith_cuda_flush"]
        self.record = dispatch.words([*head, *map(self._address, DRIVER_FUNCTIONS)])

    def __enter__(self) -> None:
        self._call(self._api.cuCtxPushCurrent, self._context)

    def __exit__(self, *raised: object) -> None:
        self._api.cuCtxPopCurrent()

    def load(self, program: Program) -> bytes:
        """The handle of each of its kernels, as words that stay for good."""
        if program not in self._loaded:
            api, names = self._api, (name.encode() for name in program.launches)
            module = self._call(api.cuModuleLoadData, program.ptx.encode() + b"\0")
            handles = (int(self._call(api.cuModuleGetFunction, module, name)) for name in names)
            self._loaded[program] = dispatch.words(handles)
        return self._loaded[program]

    def wait(self, stream: int) -> None:
        self._call(self._api.cuStreamSynchronize, stream)

    def _address(self, name: str) -> int:
        if found := self._call(self._api.cuGetProcAddress, name.encode(), _INTERFACE, 0):
            return int(found)
        raise CudaError(f"NVIDIA's driver lacks {name}: CUDA 12 or later is needed")

    def _call(self, function: Any, *arguments: Any) -> Any:
        """The bindings give a tuple: a status, then any results."""
        status, *results = function(*arguments)
        if int(status):
            self._refuse(function.__name__, int(status))
        return next(iter(results), None)

    def _refuse(self, name: str, status: int) -> NoReturn:
        if status == CAPTURE_UNSUPPORTED and name == "cuMemcpyDtoHAsync":
            raise CudaError("this kernel waits for the GPU, so a CUDA graph cannot capture it")
        kind = MemoryError if status == _OUT_OF_MEMORY else CudaError
        raise kind(f"{name} failed on cuda:{self.number} with {self._api.CUresult(status).name}")
