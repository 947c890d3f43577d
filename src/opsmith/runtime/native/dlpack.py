"""DLPack tensors as NumPy arrays and back, with no copy. The layouts are those of dlpack.h, 1.3."""

from __future__ import annotations

from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import WORD, Field, Record
from opsmith.backends.llvm.values import Value, maximum, select, trailing_zeros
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
    with module.function("dlpack.tensor", [I64] * 7, I64, exported=False, inline=False) as b:
        _tensor(b, Exchange(b.args[0]), *b.args[1:])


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
            b.store(strides, axis * WORD, b.load(tensor.strides, axis * WORD) * _item_size(code))
    with b.when((tensor.data == 0) & ~is_empty.get(), likely=False):
        b.ret(0)
    # Given no address, NumPy would allocate.
    data = select(tensor.data == 0, owner, tensor.data + tensor.offset)
    layout = rank, tensor.shape, select(tensor.strides == 0, 0, strides)
    is_on_gpu = (tensor.device.to(I32) == CUDA) | (tensor.device.to(I32) == _CUDA_MANAGED)
    kind = select(is_on_gpu, numpy(b).device_array_type, numpy(b).array_type)
    b.ret(objects.new_view(kind, descriptor, *layout, data, writable, owner))


def new(exchange: Value, dtype: Value, rank: Value, *layout: Value) -> tuple[Value, Value]:
    """A tensor of the table's library, or null with an error set, and the address of its cells.

    The layout is a shape, strides in bytes or null for row-major order, and the size in bytes.
    """
    b, (shape, strides, size) = rank.b, layout
    data = b.call("opsmith_allocate", size)
    return b.call("dlpack.tensor", exchange, 0, data, dtype, rank, shape, strides), data


def export(exchange: Value, array: Array) -> Value:
    """A tensor of the table's library that keeps the array alive, or null with an error set."""
    cells = array.data, array.dtype, array.rank, array.shape, array.strides
    return exchange.b.call("dlpack.tensor", exchange, retained(array.address), *cells)


def _tensor(b: Builder, exchange: Exchange, owner: Value, data: Value, *layout: Value) -> None:
    """It takes over the reference to the owner, or the memory itself if there is no owner."""
    (dtype, rank, extents, strides), code = layout, b.value(0)
    managed = Managed(b.call("malloc", Managed.size + 2 * WORD * rank))
    with b.when((managed.address == 0) | (data == 0), likely=False):
        _let_go(owner, data)
        b.run("free", managed.address)
        b.ret(b.call("PyErr_NoMemory"))
    managed.version, managed.flags = _VERSION, 0
    managed.owner, managed.deleter = owner, b.symbol("dlpack.delete")
    for each in DType:
        code = select(dtype == int(each), type_code(each), code)
    tensor, shape = Tensor(managed.address_of("tensor")), managed.address + Managed.size
    tensor.data, tensor.device, tensor.kind, tensor.offset = data, CPU, rank | code << 32, 0
    tensor.shape, tensor.strides, step = shape, shape + rank * WORD, b.variable(1)
    with b.range(0, rank) as from_last:
        place = (rank - 1 - from_last) * WORD
        with b.when(strides != 0):
            step.set(b.load(strides, place) >> trailing_zeros(_item_size(code)))
        b.store(shape, place, extent := b.load(extents, place))
        b.store(tensor.strides, place, step.get())
        step.set(step.get() * maximum(extent, 1))
    made = b.stack(WORD)
    failed = b.call(exchange.managed_to_object, managed.address, made, returns=I32) != 0
    b.ret(select(failed, 0, b.load(made)))


def _item_size(code: Value) -> Value:
    return code >> 11 & 0x1F


def _delete(b: Builder, managed: Managed) -> None:
    _let_go(managed.owner, Tensor(managed.address_of("tensor")).data)
    b.run("free", managed.address)


def _let_go(owner: Value, data: Value) -> None:
    """Any thread may do this, even after Python has shut down."""
    b = owner.b
    with b.when(owner == 0):
        b.run("opsmith_free", data)
    with b.when(owner != 0), b.when(status(b, "Py_IsInitialized") != 0):
        state = status(b, "PyGILState_Ensure")
        release(owner)
        b.run("PyGILState_Release", state)
