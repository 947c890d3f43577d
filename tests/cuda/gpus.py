"""The GPUs that the tests run on, each with a library of tensors."""

import ctypes
import importlib
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from cuda import emulator
from operators.record import mapped

from opsmith.jit import frameworks
from opsmith.runtime import foreign


class Gpu:
    bindings = None
    """The emulator's, if it is in use."""

    def adapted(self, array):
        """The array, or a copy if the library cannot describe it."""
        is_plain = array.dtype.isnative and array.flags.aligned
        return array if is_plain else array.astype(array.dtype.newbyteorder("="))

    def upload(self, value):
        """Copy arrays to the device in their own layouts. Views that overlap still do."""
        copies = {}

        def uploaded(array):
            array = base = self.adapted(array)
            while isinstance(base.base, np.ndarray):
                base = base.base
            if id(base) not in copies:
                data = np.frombuffer(base.ravel("K").tobytes(), np.uint8)
                copies[id(base)] = base, self._stored(data.copy())
            offset = array.ctypes.data - base.ctypes.data if array.size else 0
            return self._view(copies[id(base)][1], offset, array)

        return mapped(uploaded, value)

    def download(self, value):
        if isinstance(value, list | tuple):
            return type(value)(map(self.download, value))
        return self._array(value)

    def run(self, function, *args, **kwargs):
        args, values = self.upload((args, list(kwargs.values())))
        return self.download(function(*args, **dict(zip(kwargs, values, strict=True))))


class Emulated(Gpu):
    """Its tensors speak only DLPack and the array API."""

    def __init__(self, patch):
        self.bindings = emulator.install(patch)

    def _stored(self, data):
        return emulator.Memory(data.size, data=data)

    def _view(self, memory, offset, like):
        view = np.ndarray(like.shape, like.dtype, memory.bytes, offset, like.strides)
        view.flags.writeable = like.flags.writeable
        return emulator.Tensor(memory, view)

    def _array(self, tensor):
        return tensor.array.copy()


class Torch(Gpu):
    device = "cuda"

    def __init__(self, patch):
        self.torch = pytest.importorskip("torch")
        if self.device == "cuda" and not self.torch.cuda.is_available():
            pytest.skip("PyTorch finds no NVIDIA GPU")

    def adapted(self, array):
        array = super().adapted(array)
        return array.copy() if min(array.strides, default=0) < 0 else array

    def _stored(self, data):
        return self.torch.from_numpy(data).to(self.device).untyped_storage()

    def _view(self, storage, offset, like):
        tensor = self.torch.empty(0, dtype=getattr(self.torch, like.dtype.name), device=self.device)
        strides = [stride // like.itemsize for stride in like.strides]
        return tensor.set_(storage, offset // like.itemsize, like.shape, strides)

    def _array(self, tensor):
        assert tensor.is_cuda
        name = str(tensor.dtype).removeprefix("torch.")
        return (tensor.float() if name == "bfloat16" else tensor).cpu().numpy().astype(name)


class EmulatedTorch(Torch):
    """The CPU's tensors, made to look as if they were on the emulated GPU."""

    device = "cpu"
    STREAM = 0x5EED

    def __init__(self, patch):
        super().__init__(patch)
        torch, self.bindings = self.torch, emulator.install(patch)
        pytorch = importlib.import_module("opsmith.integrations.pytorch")
        patch.setattr(pytorch.FRAMEWORK, "device", lambda tensor: "cuda:0")
        real = pytorch.tensors.LIBRARY
        dtypes = None, *pytorch.tensors.DTYPES
        empty = torch._C._dynamo.guards._empty_strided_cpu
        self._library = replace(
            real, on_gpu=foreign.Allocator(empty, dtypes, MemoryError, int, lambda _: self.STREAM)
        )
        words = np.frombuffer(self._library._record, np.int64).copy()
        self._exchange = _Exchange(int(words[0]))
        words[0] = self._exchange.table.ctypes.data
        patch.setitem(vars(real), "_record", words.tobytes())
        for kind in real.types:
            patch.setitem(foreign._records, kind, real._record)
        disguise = {"is_cuda": True, "is_cpu": False, "get_device": lambda _: 0}
        for name, value in disguise.items():
            patch.setattr(torch.Tensor, name, value)
        patch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: self.STREAM, raising=False)
        self.bindings.contexts.append(100)  # As PyTorch leaves it.


class _Exchange:
    """PyTorch's table of DLPack functions, but for where it says that tensors are."""

    _DESCRIBE = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_int64)

    def __init__(self, address):
        self.table = np.array((ctypes.c_int64 * 7).from_address(address))
        real = self._DESCRIBE(int(self.table[5]))

        def describe(tensor, into):
            status, words = real(tensor, into), (ctypes.c_int64 * 6).from_address(into)
            words[0], words[1], words[5] = _device_address(tensor), 2, 0
            return status

        self._describe = self._DESCRIBE(describe)
        self.table[5] = ctypes.cast(self._describe, ctypes.c_void_p).value


def _device_address(tensor):
    storage = tensor.untyped_storage()
    if not hasattr(storage, "memory"):
        data = (ctypes.c_uint8 * storage.nbytes()).from_address(storage.data_ptr())
        storage.memory = emulator.Memory(len(data), data=np.frombuffer(data, np.uint8))
    return storage.memory.address + tensor.storage_offset() * tensor.itemsize


class CuPy(Gpu):
    def __init__(self, patch):
        self.cupy = pytest.importorskip("cupy", reason="needs CuPy and an NVIDIA GPU")
        if not self.cupy.cuda.is_available():
            pytest.skip("CuPy finds no NVIDIA GPU")

    def _stored(self, data):
        return self.cupy.asarray(data)

    def _view(self, stored, offset, like):
        return self.cupy.ndarray(like.shape, like.dtype, stored.data + offset, strides=like.strides)

    def _array(self, tensor):
        return tensor.get()


class EmulatedCuPy(Emulated):
    """The little of CuPy that Opsmith uses, over the emulator's tensors."""

    STREAM = 0xC0DE

    class ndarray(emulator.Tensor):
        __module__, __qualname__ = "cupy", "ndarray"
        data = property(lambda self: SimpleNamespace(device_id=self.device, ptr=self.address))
        strides = property(lambda self: self.array.strides)
        transpose = emulator.permute_dims

    def __init__(self, patch):
        super().__init__(patch)
        current = SimpleNamespace(ptr=self.STREAM)
        cuda = SimpleNamespace(
            get_current_stream=lambda _: current, runtime=SimpleNamespace(getDevice=int)
        )
        empty = lambda shape, dtype: emulator.empty(shape, dtype=dtype, kind=self.ndarray)  # noqa: E731
        patch.setitem(
            sys.modules, "cupy", SimpleNamespace(ndarray=self.ndarray, empty=empty, cuda=cuda)
        )
        # It is imported anew, and forgotten afterwards, in case the real one is installed.
        patch.setitem(sys.modules, "opsmith.integrations.cupy", None)
        del sys.modules["opsmith.integrations.cupy"]
        frameworks.framework_of(self.ndarray)
        self.bindings.contexts.append(100)

    def _view(self, memory, offset, like):
        return self.ndarray(memory, super()._view(memory, offset, like).array)
