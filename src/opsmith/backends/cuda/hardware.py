"""What only a GPU has: kernels, its kinds of memory, thread numbers, barriers and shuffles."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from opsmith.backends.cuda.program import PARAMETER_WORDS
from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.target import Target
from opsmith.backends.llvm.values import Operand, Value, llvm_type
from opsmith.ir.dtypes import I8, I32, I64, U32, DType
from opsmith.ir.gpu import PACKET_BYTES, WARP

_GLOBAL, _SHARED = 1, 3


def new_module(target: str) -> Module:
    return Module(Target("nvptx64-nvidia-cuda", target, ""))


@contextmanager
def kernel(module: Module, name: str, parameters: int) -> Iterator[Builder]:
    with module.function(name, [I64] * parameters) as b:
        b.raw.function.calling_convention = "ptx_kernel"
        yield b


@contextmanager
def kernel_of_table(module: Module, name: str) -> Iterator[tuple[Builder, Region]]:
    """Its one parameter is as large as a launch allows, and is read where the driver puts it."""
    table = ir.ArrayType(llvm_type(I64), PARAMETER_WORDS).as_pointer()
    function = module.declare(name, ir.VoidType(), [table])
    function.calling_convention = "ptx_kernel"
    function.args[0].add_attribute("byval")
    b = Builder(module, function, [I64], None)
    yield b, Region(b, b.raw.bitcast(function.args[0], ir.PointerType()))
    b.raw.ret_void()


def thread_in_block(b: Builder) -> Value:
    return b.call("llvm.nvvm.read.ptx.sreg.tid.x", returns=U32).to(I64)


def block_in_launch(b: Builder) -> Value:
    return b.call("llvm.nvvm.read.ptx.sreg.ctaid.x", returns=U32).to(I64)


def wait_for_block(b: Builder) -> None:
    b.run("llvm.nvvm.barrier.cta.sync.aligned.all", b.value(0, I32))


def wait_for_lanes(mask: Value) -> None:
    mask.b.run("llvm.nvvm.bar.warp.sync", mask)


def exchange(mask: Value, value: Value, distance: int) -> Value:
    """The uint32 of the lane whose number differs from this one's in one bit."""
    constants = (mask.b.value(number, I32) for number in (distance, WARP - 1))
    return mask.b.call("llvm.nvvm.shfl.sync.bfly.i32", mask, value, *constants, returns=U32)


class Region:
    """Some memory, whose accesses are aligned to their size. A GPU faults on others."""

    def __init__(self, b: Builder, pointer: Any) -> None:
        self._b, self._pointer = b, pointer

    @classmethod
    def at(cls, address: Value) -> Region:
        return cls(
            address.b, address.b.raw.inttoptr(address.raw, ir.PointerType(addrspace=_GLOBAL))
        )

    @classmethod
    def shared(cls, b: Builder, size: int) -> Region:
        name, kind = f"shared{len(b.module.raw.globals)}", ir.ArrayType(llvm_type(I8), size)
        variable = ir.GlobalVariable(b.module.raw, kind, name, _SHARED)
        variable.linkage, variable.align = "internal", PACKET_BYTES
        variable.type = ir.PointerType(addrspace=_SHARED)
        return cls(b, variable)

    @classmethod
    def private(cls, b: Builder, size: int) -> Region:
        """Registers, as long as every offset is a constant."""
        slot = b.allocate_raw(ir.ArrayType(llvm_type(I8), size))
        slot.align, slot.type = PACKET_BYTES, ir.PointerType()
        return cls(b, slot)

    def load(
        self, offset: Operand, dtype: DType = I64, lanes: int = 1, *, unchanging: bool = False
    ) -> Value:
        b, kind = self._b, llvm_type(dtype, lanes)
        raw = b.raw.load(self._moved(offset), typ=kind, align=dtype.size * lanes)
        if unchanging:
            raw.set_metadata("invariant.load", b.module.raw.add_metadata([]))
        return Value(b, raw, dtype, lanes)

    def store(self, offset: Operand, value: Value) -> None:
        self._b.raw.store(value.raw, self._moved(offset), align=value.dtype.size * value.lanes)

    def atomic(self, name: str, offset: Operand, value: Value) -> Value:
        """Apply one of the IR's integer operations to a cell, and return what it held."""
        name = f"u{name}" if name in ("min", "max") and not value.dtype.is_signed else name
        return value.like(self._b.raw.atomic_rmw(name, self._moved(offset), value.raw, "monotonic"))

    def _moved(self, offset: Operand) -> Any:
        return self._b.raw.gep(
            self._pointer, [self._b.value(offset).raw], source_etype=llvm_type(I8)
        )
