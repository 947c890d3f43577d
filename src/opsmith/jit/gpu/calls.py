"""A kernel's call on a GPU, where native code has left it to Python."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from opsmith.backends.cuda.program import Program
from opsmith.ir.dtypes import DType
from opsmith.ir.gpu import PACKET_BYTES
from opsmith.jit.arguments import Adapter
from opsmith.jit.frameworks import framework_of, library_of
from opsmith.jit.kernel import Kernel
from opsmith.jit.processors import Array, Processor
from opsmith.jit.specialiser import Specialiser
from opsmith.jit.variants import Compiled
from opsmith.language import grid
from opsmith.language.signature import array_type
from opsmith.runtime import dispatch
from opsmith.runtime.cuda import driver
from opsmith.runtime.cuda.tensors import DeviceLibrary
from opsmith.runtime.foreign import Allocator

if TYPE_CHECKING:
    from opsmith.jit.compiler import Scheduled

_DTYPES = None, *DType


@dataclass(frozen=True, eq=False)
class GpuCompiled(Compiled):
    """Its `code` is the host's part."""

    program: Program

    def imports(self) -> dict[str, int]:
        return driver.symbols()


class DeviceAdapter(Adapter):
    """The first CUDA tensor gives the device, the stream and the kind of the results."""

    def __init__(self, library: DeviceLibrary, first: Any) -> None:
        super().__init__()
        self._library, self._first = library, first
        self.device = driver.device(library.device(first))
        self.stream = library.stream(self.device.number)
        self.must_wait = not library.follows_stream

    def empty(self, shape: Sequence[int], strides: Sequence[int], dtype: DType) -> Array:
        made = self._library.empty(self._first, shape, strides, dtype)
        array = self.array("a new tensor", made)
        if not array.flags.writeable or array.dtype != dtype.numpy:
            raise TypeError(f"{type(made).__name__} gives no writable {dtype} tensor for a result")
        if array.size and array.ctypes.data % PACKET_BYTES:
            raise ValueError(f"{type(made).__name__} gave memory not aligned to {PACKET_BYTES}")
        return array

    def _view(self, name: str, value: Any) -> Array:
        library = library_of(value)
        if library is None or library.device(value) != self.device.number:
            framework = framework_of(value.__class__)
            where = framework.device(value) if framework else "cpu"
            where = f"cuda:{library.device(value)}" if library else where
            raise TypeError(
                f"{name} is on {where}, but another tensor is on cuda:{self.device.number}: move "
                "it there first"
            )
        if library is self._library:
            array = library.view(name, value, self.stream)
        else:  # DLPack orders its library's earlier work before this, but not the later.
            array, self.must_wait = DeviceLibrary.view(library, name, value, self.stream), True
        if not array.flags.aligned:
            raise ValueError(f"{name} is not aligned for {array.dtype}, as a GPU needs: copy it")
        return array


class GpuCall(Processor):
    def __init__(
        self, kernel: Kernel, values: Sequence[Any], library: DeviceLibrary, first: Any
    ) -> None:
        self._kernel, self._adapter = kernel, DeviceAdapter(library, first)
        self._device = self._adapter.device
        with self._device:
            self.arguments = kernel._adapt(values, self._adapter)

    def run(self) -> Any:
        with self._streaming():
            return self._adapter.result(self._kernel._run(self.arguments, self))

    def rehearse(self) -> None:
        with self._streaming():
            self._kernel._rehearse(self.arguments, self)

    @contextmanager
    def _streaming(self) -> Iterator[None]:
        adapter, device, held = self._adapter, self._device, list[Any]()
        allocator = Allocator(adapter.empty, _DTYPES, MemoryError)
        places = dispatch.address(device.record), adapter.stream, dispatch.items_address(allocator)
        self.stream = dispatch.words([*places, id(held)])
        with device:
            try:
                yield
            finally:
                if adapter.must_wait:
                    device.wait(adapter.stream)

    def target(self, kernel: Specialiser) -> str:
        return f"{self._device.target} for lists" if kernel._takes_lists else self._device.target

    def schedule(self, kernel: Specialiser, arguments: tuple[Any, ...]) -> Scheduled:
        from opsmith.jit.gpu.compiler import schedule

        return schedule(kernel, arguments)

    def compile(self, kernel: Specialiser, scheduled: Scheduled) -> Compiled:
        from opsmith.jit.gpu.compiler import compiled

        return compiled(kernel, scheduled, self._device.target)

    def load(self, compiled: Compiled) -> tuple[bytes, bytes]:
        assert isinstance(compiled, GpuCompiled)
        return self._device.record, self._device.load(compiled.program)

    def copy(self, array: Array) -> Array:
        strides = [math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim)]
        made = self._adapter.empty(array.shape, strides, array_type(array, "a tensor").dtype)
        self.assign(made, array)
        return made

    def assign(self, target: Array, source: Array) -> None:
        _assign._run((target, source), self)


@Kernel
def _assign(target: Any, source: Any) -> None:
    for i in grid(source.shape):
        target[i] = source[i]
