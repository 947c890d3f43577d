"""A GPU without the hardware: the driver's bindings, and tensors that speak DLPack."""

import ctypes
import enum
import functools
import itertools
import sys
import threading
import weakref
from types import SimpleNamespace

import numpy as np
from cuda import processor, retarget

from opsmith.backends.llvm import machine
from opsmith.ir.dtypes import DType
from opsmith.ir.gpu import BLOCK
from opsmith.runtime import cache, foreign
from opsmith.runtime.cuda import driver

_assembly, _slots, _regions = machine.assembly, itertools.cycle(range(processor.SLOTS)), {}
_sources = {}
_POISON = 0xA5


def assembly(module):
    """Keep what each PTX text was made from, where other processes will find it too."""
    _sources[text := _assembly(module)] = str(module.raw)
    cache.store(text, _sources[text].encode())
    return text


class Memory:
    """Bytes on the device, until this object is dropped."""

    def __init__(self, size, *, shared=False, data=None):
        self.bytes = np.full(size, _POISON, np.uint8) if data is None else data
        self._stamps = np.zeros(2 * size, np.int64)
        slot = next(slot for slot in _slots if slot not in _regions)
        self.address = processor.BASE + (slot << processor.OFFSET_BITS)
        _regions[slot] = self.bytes
        processor.set_region(slot, self.bytes.ctypes.data, size, self._stamps.ctypes.data, shared)
        weakref.finalize(self, _free, slot).atexit = False


def _free(slot):
    processor.set_region(slot, 0, 0)
    del _regions[slot]


def bytes_in_use():
    return sum(data.size for data in _regions.values())


def _bytes_at(address, size):
    slot, offset = divmod(address - processor.BASE, 1 << processor.OFFSET_BITS)
    assert offset + size <= _regions[slot].size
    return _regions[slot][offset : offset + size]


@functools.cache
def _loaded(ptx):
    shared = []

    def allocate(size):
        shared.append(Memory(size, shared=True))
        return shared[-1].address

    return *retarget.load(_sources.get(ptx) or cache.load(ptx)[0].decode(), allocate), shared


class Status(enum.IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_OUT_OF_MEMORY = 2
    CUDA_ERROR_NO_DEVICE = 100
    CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900
    CUDA_ERROR_UNKNOWN = 999


_P, _U, _N = ctypes.c_uint64, ctypes.c_uint, ctypes.c_size_t
PROTOTYPES = {
    "cuCtxGetCurrent": [_P],
    "cuLaunchKernel": [_P, *[_U] * 7, _P, _P, _P],
    "cuMemsetD8Async": [_P, ctypes.c_ubyte, _N, _P],
    "cuMemcpyDtoHAsync": [_P, _P, _N, _P],
    "cuStreamSynchronize": [_P],
    "cuStreamIsCapturing": [_P, _P],
}
"""Of the functions that native code calls."""


class Bindings:
    """Stands for `cuda.bindings.driver`. `calls` has each call that was made of it."""

    CUdevice_attribute = SimpleNamespace(
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR=75,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR=76,
    )

    def __init__(self):
        self.calls, self.refusals = [], {}
        self.capability, self.capturing, self.backwards = (9, 0), False, False
        self._contexts, self._copies, self._handles, self._error = {}, [], [None], None

    def __getattr__(self, name):
        method = object.__getattribute__(self, f"_{name}")

        def function(*arguments):
            self.calls.append((name, arguments))
            if name in self.refusals:
                return self.refusals[name], None
            result = method(*arguments)
            return (Status.CUDA_SUCCESS,) if result is None else (Status.CUDA_SUCCESS, result)

        function.__name__ = name
        return function

    def CUresult(self, status):
        """An assertion cannot pass through native code, so it waits until the status is named."""
        if error := self._error:
            self._error = None
            raise error
        return Status(status)

    def _handle(self, thing):
        self._handles.append(thing)
        return len(self._handles) - 1

    def count(self, name):
        return sum(called == name for called, _ in self.calls)

    @property
    def contexts(self):
        return self._contexts.setdefault(threading.get_ident(), [])

    def _cuInit(self, flags):
        assert flags == 0

    def _cuDeviceGet(self, ordinal):
        return ordinal

    def _cuDeviceGetAttribute(self, attribute, device):
        return self.capability[attribute - 75]

    def _cuDevicePrimaryCtxRetain(self, device):
        return 100 + device

    def _cuGetProcAddress(self, symbol, version, flags):
        def function(*arguments):
            try:
                return getattr(self, symbol.decode())(*arguments)[0]
            except Exception as error:
                self._error = error
                return Status.CUDA_ERROR_UNKNOWN

        self._handle(made := ctypes.CFUNCTYPE(ctypes.c_int, *PROTOTYPES[symbol.decode()])(function))
        return ctypes.cast(made, ctypes.c_void_p).value

    def _cuCtxGetCurrent(self, into):
        ctypes.c_int64.from_address(into).value = self.contexts[-1] if self.contexts else 0

    def _cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def _cuCtxPopCurrent(self):
        return self.contexts.pop()

    def _cuModuleLoadData(self, image):
        assert self.contexts and image.endswith(b"\0")
        return _loaded(image[:-1].decode())

    def _cuModuleGetFunction(self, module, name):
        library, sizes, _ = module
        return self._handle((library[name.decode()], library["resume"], sizes[name.decode()]))

    def _cuLaunchKernel(self, function, x, y, z, across, down, deep, shared, stream, table, extra):
        assert self.contexts and 0 < x < 1 << 31
        assert (y, z, across, down, deep, shared, extra) == (1, 1, BLOCK, 1, 1, 0, 0)
        kernel, resume, sizes = self._handles[function]
        pointers = (ctypes.c_int64 * len(sizes)).from_address(table)
        words = np.frombuffer(b"".join(map(ctypes.string_at, pointers, sizes)), np.int64)
        fault = processor.run(kernel, resume, words.ctypes.data, x, self.backwards)
        assert not fault, fault.name

    def _cuMemsetD8Async(self, address, byte, size, stream):
        assert self.contexts
        _bytes_at(address, size)[:] = byte

    def _cuMemcpyDtoHAsync(self, target, address, size, stream):
        assert self.contexts and not self.capturing
        self._copies.append((stream, target, _bytes_at(address, size).tobytes()))

    def _cuStreamSynchronize(self, stream):
        """Only now does a copy arrive."""
        assert self.contexts and not self.capturing
        for copy in [copy for copy in self._copies if copy[0] == stream]:
            self._copies.remove(copy)
            ctypes.memmove(copy[1], copy[2], len(copy[2]))

    def _cuStreamIsCapturing(self, stream, into):
        assert self.contexts
        ctypes.c_int.from_address(into).value = self.capturing


def install(patch):
    """Put the emulator in the driver's place."""
    bindings = Bindings()
    patch.setattr(driver, "bindings", lambda: bindings)
    patch.setitem(driver._devices, 0, None)  # Native code has this dictionary's address.
    del driver._devices[0]
    return bindings


_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
_CAPSULE_NAME = b"dltensor_versioned"


class Tensor:
    """`array` is a view of `memory`, which only the tests may look at."""

    def __init__(self, memory, array, device=0):
        self.memory, self.array, self.device = memory, array, device
        self.shape, self.dtype, self.ndim, self.streams = array.shape, array.dtype, array.ndim, []

    @property
    def address(self):
        return self.memory.address + self.array.ctypes.data - self.memory.bytes.ctypes.data

    def __getitem__(self, index):
        return type(self)(self.memory, self.array[index], self.device)

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, *, stream, max_version):
        """The fields of a DLManagedTensorVersioned, as dlpack.h has them."""
        array = self.array
        self.streams.append(stream)
        self._axes = np.int64([*array.shape, *(n // array.itemsize for n in array.strides)])
        known = DType.__members__.get(array.dtype.name)
        code = foreign.type_code(known) if known else 5 | 64 << 8 | 1 << 16
        axes, offset = self._axes.ctypes.data, self.address - self.memory.address
        head = 1 | 1 << 32, 0, 0, not array.flags.writeable
        kind = 2 | self.device << 32, array.ndim | code << 32
        self._managed = np.int64(
            [*head, self.memory.address, *kind, axes, axes + 8 * array.ndim, offset]
        )
        return _new_capsule(self._managed.ctypes.data, _CAPSULE_NAME, None)

    def __array_namespace__(self):
        return sys.modules[__name__]


# The array namespace


def __getattr__(name):
    if name not in DType.__members__:
        raise AttributeError(name)
    return DType[name].numpy


def empty(shape, *, dtype, device=0, kind=Tensor):
    size = np.prod(shape, dtype=object) * dtype.itemsize
    if size > 1 << 30:
        raise MemoryError
    memory = Memory(int(size))
    return kind(memory, memory.bytes.view(dtype).reshape(shape), device)


def permute_dims(tensor, axes):
    return type(tensor)(tensor.memory, tensor.array.transpose(axes), tensor.device)
