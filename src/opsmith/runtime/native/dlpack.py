"""DLPack tensors as NumPy arrays and back, with no copy. The layouts are those of dlpack.h, 1.3."""

from __future__ import annotations

from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Value, select
from opsmith.ir.dtypes import BOOL, I32, I64, DType
from opsmith.runtime.foreign import type_code
from opsmith.runtime.native import objects
from opsmith.runtime.native.objects import Array, numpy, release, retained
from opsmith.runtime.native.system import status

CPU, CUDA, _CUDA_MANAGED = 1, 2, 13
_VERSION = 1 | 3 << 32
MAX_RANK = 64


class Tensor(Record):
    data = Field()
    device = Field()  # Its type, then its number.
    kind = Field()  # The rank, then the dtype.
    shape = Field()
    strides = Field()  # In elements. Old producers give null for row-major order.
    offset = Field()


class Managed(Record):
    """DLManagedTensorVersioned. Ours is followed by its shape and strides."""

    version = Field()
    owner = Field()
    deleter = Field()
    flags = Field()
    tensor = Field(Tensor.size // WORD)


class Exchange(Record):
    """DLPackExchangeAPI."""

    _header = Field(2)
    _allocate = Field()
    _managed_from_object = Field()
    managed_to_object = Field()
    tensor_from_object = Field()


def define(module: Module) -> None:
    with module.function("dlpack.view", [I64] * 3, I64, exported=False, inline=False) as b:
        _view(b, Tensor(b.args[0]), *b.args[1:])
    with module.function("dlpack.delete", [I64], exported=False) as b:
        _delete(b, Managed(b.args[0]))
    with module.function("dlpack.export", [I64] * 2, I64, exported=False, inline=False) as b:
        _export(b, Exchange(b.args[0]), Array(b.args[1]))


def _view(b: Builder, tensor: Tensor, owner: Value, writable: Value) -> None:
    """An array whose base is `owner`. Null, with no error set, if NumPy could not describe it."""
    rank, code, dtype = tensor.kind.to(I32).to(I64), tensor.kind >> 32, b.value(0)
    for each in DType:
        dtype = select(code == type_code(each), int(each), dtype)
    descriptor = numpy(b).descriptor(dtype)
    with b.when((descriptor == 0) | (rank > MAX_RANK), likely=False):
        b.ret(0)
    strides, is_empty = b.stack(MAX_RANK * WORD), b.variable(b.value(False, BOOL))
    with b.range(0, rank) as axis:
        is_empty.set(is_empty.get() | (b.load(tensor.shape, axis * WORD) == 0))
        with b.when(tensor.strides != 0):
            b.store(strides, axis * WORD, b.load(tensor.strides, axis * WORD) * (code >> 11 & 0x1F))
    with b.when((tensor.data == 0) & ~is_empty.get(), likely=False):
        b.ret(0)
    # Given no address, NumPy would allocate.
    data = select(tensor.data == 0, owner, tensor.data + tensor.offset)
    layout = rank, tensor.shape, select(tensor.strides == 0, 0, strides)
    is_on_gpu = (tensor.device.to(I32) == CUDA) | (tensor.device.to(I32) == _CUDA_MANAGED)
    kind = select(is_on_gpu, numpy(b).device_array_type, numpy(b).array_type)
    b.ret(objects.new_view(kind, descriptor, *layout, data, writable, owner))


def _export(b: Builder, exchange: Exchange, array: Array) -> None:
    """A tensor of the table's library that keeps the array alive, or null with an error set."""
    rank, code = array.rank, b.value(0)
    managed = Managed(b.call("malloc", Managed.size + 2 * WORD * rank))
    with b.when(managed.address == 0, likely=False):
        b.ret(b.call("PyErr_NoMemory"))
    managed.version, managed.flags = _VERSION, 0
    managed.owner, managed.deleter = retained(array.address), b.symbol("dlpack.delete")
    dtype = array.dtype
    for each in DType:
        code = select(dtype == int(each), type_code(each), code)
    tensor, shape = Tensor(managed.address_of("tensor")), managed.address + Managed.size
    tensor.data, tensor.device, tensor.kind, tensor.offset = array.data, CPU, rank | code << 32, 0
    tensor.shape, tensor.strides = shape, shape + rank * WORD
    with b.range(0, rank) as axis:
        b.store(shape, axis * WORD, b.load(array.shape, axis * WORD))
        b.store(tensor.strides, axis * WORD, b.load(array.strides, axis * WORD) / array.item_size)
    made = b.stack(WORD)
    failed = b.call(exchange.managed_to_object, managed.address, made, returns=I32) != 0
    b.ret(select(failed, 0, b.load(made)))


def _delete(b: Builder, managed: Managed) -> None:
    """Any thread may call this, even after Python has shut down."""
    with b.when(status(b, "Py_IsInitialized") != 0):
        state = status(b, "PyGILState_Ensure")
        release(managed.owner)
        b.run("PyGILState_Release", state)
    b.run("free", managed.address)
