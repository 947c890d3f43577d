"""What a kernel needs from a library of tensors, which is loaded when one is first met."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from opsmith.ir.dtypes import DType
from opsmith.runtime import foreign
from opsmith.runtime.cuda.tensors import DeviceLibrary

if TYPE_CHECKING:
    from opsmith.jit.kernel import Kernel

_HOMES = {
    "torch.Tensor": "opsmith.integrations.pytorch",
    "jaxlib._jax.ArrayImpl": "opsmith.integrations.jax",
    "jax._src.core.Tracer": "opsmith.integrations.jax",
    "cupy.ndarray": "opsmith.integrations.cupy",
    "dask.array.core.Array": "opsmith.integrations.dask",
    "mindspore.common.tensor.Tensor": "opsmith.integrations.mindspore",
    "opsmith.mindspore.common.tensor.Tensor": "opsmith.mindspore.framework",
}
"""For a class and its subclasses, the module whose `FRAMEWORK` handles them."""

_DEVICES = {1: "cpu", 2: "cuda", 3: "cpu", 8: "metal", 10: "rocm", 11: "cpu", 13: "cuda"}
"""By DLPack's numbers. Pinned memory is the host's."""


class Call(NamedTuple):
    kernel: Kernel
    values: Sequence[Any]
    """One for each parameter."""
    interpreted: bool


class Framework:
    """As it stands, this serves any DLPack producer."""

    traces_gpus = False
    """Whether the calls that it intercepts may be on CUDA tensors."""

    def device(self, tensor: Any) -> str:
        number = int(tensor.__dlpack_device__()[0])
        return _DEVICES.get(number, f"DLPack's device type {number}")

    def on_gpu(self, tensor: Any) -> DeviceLibrary | None:
        """The way to a tensor's memory, if that is on an NVIDIA GPU."""
        return _ON_GPU if self.device(tensor) == "cuda" else None

    def view(self, name: str, tensor: Any) -> np.ndarray[Any, Any]:
        """The tensor's own memory, which is read-only unless a kernel may write it."""
        return foreign.from_dlpack(name, tensor)

    def stand_in(self, name: str, tensor: Any) -> np.ndarray[Any, Any]:
        """An array with the dtype and the rank of a tensor, which may be only a trace's symbol."""
        return self.view(name, tensor)

    def wrap(self, array: np.ndarray[Any, Any], like: Any) -> Any:
        """A tensor for a kernel's new array, which has no axes if the kernel gave a number."""
        if hasattr(like, "__array_namespace__"):
            return like.__array_namespace__().from_dlpack(array)
        return like.__array_wrap__(array) if hasattr(like, "__array_wrap__") else array

    def intercepts(self, call: Call, tensors: list[Any]) -> bool:
        """Whether to trace, record or put off a call, rather than run it on views."""
        return False

    def call(self, call: Call) -> Any:
        raise NotImplementedError


_DLPACK = Framework()
_ON_GPU = DeviceLibrary()


def require_host(name: str, device: str) -> None:
    """Every tensor that is not NumPy's passes here on its way to the CPU's code."""
    if device != "cpu":
        raise TypeError(
            f"{name} is on {device}, but this call can run only on the CPU: move it there first"
        )


def library_of(value: Any) -> DeviceLibrary | None:
    """For a tensor on an NVIDIA GPU, the way to its memory."""
    framework = framework_of(value.__class__)
    return framework.on_gpu(value) if framework else None


def first_on_gpu(values: Sequence[Any]) -> tuple[DeviceLibrary, Any] | None:
    for framework, tensor in _tensors(values):
        if library := framework.on_gpu(tensor):
            return library, tensor
    return None


@functools.lru_cache(maxsize=1024)
def framework_of(kind: type) -> Framework | None:
    for base in kind.__mro__:
        if home := _HOMES.get(f"{base.__module__}.{base.__qualname__}"):
            framework: Framework = importlib.import_module(home).FRAMEWORK
            return framework
    is_numpy = issubclass(kind, np.ndarray | np.generic)
    return _DLPACK if hasattr(kind, "__dlpack__") and not is_numpy else None


def foreign_dtype(value: Any) -> DType | None:
    """What `torch.float32` and its like stand for."""
    if type(value).__module__.partition(".")[0] not in ("torch", "jax", "mindspore"):
        return None
    name = getattr(value, "__name__", None) or str(value)
    return DType.__members__.get(name.removeprefix("torch.").lower())


def interceptor(call: Call) -> Framework | None:
    found: dict[Framework, list[Any]] = {}
    for framework, tensor in _tensors(call.values):
        found.setdefault(framework, []).append(tensor)
    return next((each for each, tensors in found.items() if each.intercepts(call, tensors)), None)


def is_compiling() -> bool:
    """Whether `torch.compile` is reading this code, rather than Python running it."""
    compiler = sys.modules.get("torch.compiler")
    return compiler is not None and compiler.is_dynamo_compiling() is True


def compiled_call(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _load_tracing()
    return _tracing.call(kernel, args, kwargs)


_tracing: Any = None


def _load_tracing() -> None:
    global _tracing
    _tracing = importlib.import_module("opsmith.integrations.pytorch.dynamo")


# What `torch.compiler.assume_constant_result` does, so that the import is run and not traced.
_load_tracing._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _tensors(values: Sequence[Any]) -> Iterator[tuple[Framework, Any]]:
    for value in values:
        if isinstance(value, tuple | list):
            if not set(map(type, value)) <= {int, float}:
                yield from _tensors(value)
        elif framework := framework_of(value.__class__):
            yield framework, value
