"""Structured control flow, memory and calls on top of llvmlite's builder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from opsmith.backends.llvm.target import Target
from opsmith.backends.llvm.values import Operand, Value, literal, llvm_type
from opsmith.ir.dtypes import BOOL, I8, I32, I64, DType

POINTER = ir.PointerType()


class Module:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.raw = ir.Module()
        self.raw.triple = target.triple

    @contextmanager
    def function(
        self,
        name: str,
        parameters: Sequence[DType],
        returns: DType | None = None,
        *,
        exported: bool = True,
        inline: bool = True,
    ) -> Iterator[Builder]:
        """Define a function. One that returns nothing needs no final `ret`."""
        function = self.declare(name, _returned(returns), [llvm_type(p) for p in parameters])
        function.linkage = "" if exported else "internal"
        function.attributes.add("nounwind")
        if not inline:
            function.attributes.add("noinline")
        b = Builder(self, function, parameters, returns)
        yield b
        if returns is None:
            b.raw.ret_void()
        else:
            b.raw.unreachable()

    def declare(self, name: str, returns: Any, parameters: Sequence[Any]) -> Any:
        if name not in self.raw.globals:
            ir.Function(self.raw, ir.FunctionType(returns, parameters), name)
        return self.raw.globals[name]

    def storage(self, name: str, size: int) -> None:
        """Define `size` exported bytes, zero at first and aligned to a cache line."""
        variable = ir.GlobalVariable(self.raw, ir.ArrayType(llvm_type(I8), size), name)
        variable.initializer = variable.value_type(None)
        variable.align = 64

    def constant(self, data: bytes) -> str:
        """Define read-only bytes, and return their symbol."""
        name = f"constant.{len(self.raw.globals)}"
        variable = ir.GlobalVariable(self.raw, ir.ArrayType(llvm_type(I8), len(data)), name)
        variable.initializer = variable.value_type(bytearray(data))
        variable.global_constant = variable.unnamed_addr = True
        variable.linkage = "private"
        variable.align = 64
        return name

    def exports(self) -> list[str]:
        """The names of the exported functions and storage."""
        return [
            symbol.name
            for symbol in self.raw.global_values
            if not symbol.linkage
            and (symbol.blocks if isinstance(symbol, ir.Function) else symbol.initializer)
        ]


class Variable:
    """A mutable local, which LLVM keeps in a register."""

    def __init__(self, b: Builder, dtype: DType, lanes: int = 1) -> None:
        self._b = b
        self.dtype = dtype
        self.lanes = lanes
        self._slot = b.allocate_raw(llvm_type(dtype, lanes))

    def get(self) -> Value:
        return Value(self._b, self._b.raw.load(self._slot), self.dtype, self.lanes)

    def set(self, value: Operand) -> None:
        self._b.raw.store(self._b.value(value, self.dtype).broadcast(self.lanes).raw, self._slot)


class Label:
    """The end of a `block` or `loop`."""

    def __init__(self, b: Builder) -> None:
        self._b = b
        self.raw = b.raw.append_basic_block()

    def leave(self) -> None:
        self._b.raw.branch(self.raw)
        self._b.start_dead_code()

    def leave_if(self, condition: Value) -> None:
        stay = self._b.raw.append_basic_block()
        self._b.raw.cbranch(condition.raw, self.raw, stay)
        self._b.raw.position_at_end(stay)


class Builder:
    """Appends code to one function."""

    def __init__(
        self, module: Module, function: Any, parameters: Sequence[DType], returns: DType | None
    ) -> None:
        self.module = module
        self._returns = returns
        self._entry = ir.IRBuilder(function.append_basic_block())
        self.raw = ir.IRBuilder(function.append_basic_block())
        self._entry.position_before(self._entry.branch(self.raw.block))
        self.args = [Value(self, *pair) for pair in zip(function.args, parameters, strict=True)]

    # Values

    def value(self, operand: Operand, dtype: DType | None = None) -> Value:
        """A value as it is; a Python number as a constant, int64 by default."""
        if isinstance(operand, Value):
            return operand
        return Value(self, literal(operand, dtype or I64), dtype or I64)

    def vector(self, numbers: Sequence[int | float], dtype: DType) -> Value:
        if len(numbers) == 1:
            return self.value(numbers[0], dtype)
        raw = ir.Constant(llvm_type(dtype, len(numbers)), [literal(n, dtype) for n in numbers])
        return Value(self, raw, dtype, len(numbers))

    def variable(self, initial: Operand) -> Variable:
        value = self.value(initial)
        variable = Variable(self, value.dtype, value.lanes)
        variable.set(value)
        return variable

    def symbol(self, name: str) -> Value:
        """The address of a function or of storage, in this module or linked to it."""
        if name not in self.module.raw.globals:
            ir.GlobalVariable(self.module.raw, llvm_type(I8), name)
        return self._address(self.module.raw.globals[name])

    # Control flow

    @contextmanager
    def block(self) -> Iterator[Label]:
        """Code that can be left early."""
        end = Label(self)
        yield end
        self.raw.branch(end.raw)
        self.raw.position_at_end(end.raw)

    @contextmanager
    def loop(self) -> Iterator[Label]:
        """Code that repeats until it is left."""
        head, end = self.raw.append_basic_block(), Label(self)
        self.raw.branch(head)
        self.raw.position_at_end(head)
        yield end
        self.raw.branch(head)
        self.raw.position_at_end(end.raw)

    @contextmanager
    def range(self, start: Operand, stop: Operand, step: int = 1) -> Iterator[Value]:
        counter = self.variable(start)
        with self.loop() as loop:
            index = counter.get()
            loop.leave_if(index >= stop)
            yield index
            counter.set(index + step)

    @contextmanager
    def when(self, condition: Value, *, likely: bool | None = None) -> Iterator[None]:
        with self.raw.if_then(condition.raw, likely):
            yield

    @contextmanager
    def branch(self, condition: Value, *, likely: bool | None = None) -> Iterator[tuple[Any, Any]]:
        """`with b.branch(c) as (then, otherwise):`, holding `with then:` and `with otherwise:`."""
        with self.raw.if_else(condition.raw, likely) as arms:
            yield arms

    def ret(self, value: Operand | None = None) -> None:
        if value is None:
            self.raw.ret_void()
        else:
            self.raw.ret(self.value(value, self._returns).raw)
        self.start_dead_code()

    def start_dead_code(self) -> None:
        self.raw.position_at_end(self.raw.append_basic_block())

    # Calls

    def call(self, callee: str | Value, *arguments: Operand, returns: DType = I64) -> Value:
        """Call a function by name or by address. Python integers are passed as int64."""
        return Value(self, self._call(callee, arguments, returns), returns)

    def run(self, callee: str | Value, *arguments: Operand) -> None:
        """Call a function that returns nothing."""
        self._call(callee, arguments, None)

    def call_raw(self, name: str, returns: Any, *arguments: Any) -> Any:
        function = self.module.declare(name, returns, [argument.type for argument in arguments])
        return self.raw.call(function, arguments)

    def _call(self, callee: str | Value, operands: Sequence[Operand], returns: DType | None) -> Any:
        arguments = [self.value(operand).raw for operand in operands]
        if isinstance(callee, str):
            return self.call_raw(callee, _returned(returns), *arguments)
        signature = ir.FunctionType(_returned(returns), [argument.type for argument in arguments])
        return self.raw.call(self.raw.inttoptr(callee.raw, signature.as_pointer()), arguments)

    # Memory

    def stack(self, size: int, align: int = 8) -> Value:
        """The address of `size` uninitialised bytes in this function's frame."""
        slot = self.allocate_raw(ir.ArrayType(llvm_type(I8), size))
        slot.align = align
        return self._address(slot)

    def allocate_raw(self, raw_type: Any) -> Any:
        return self._entry.alloca(raw_type)

    def pointer(self, address: Value, offset: Operand = 0) -> Any:
        """The LLVM pointer `offset` bytes after an address; a vector of them for vector offsets."""
        distance = self.value(offset)
        base = self.raw.inttoptr(address.raw, POINTER)
        pointer = self.raw.gep(base, [distance.raw], source_etype=llvm_type(I8))
        if distance.lanes > 1:
            pointer.type = ir.VectorType(POINTER, distance.lanes)
        return pointer

    def load(
        self, address: Value, offset: Operand = 0, dtype: DType = I64, lanes: int = 1
    ) -> Value:
        """Read at a byte offset from an address, however it is aligned."""
        assert dtype is not BOOL
        raw = self.raw.load(self.pointer(address, offset), typ=llvm_type(dtype, lanes), align=1)
        return Value(self, raw, dtype, lanes)

    def store(self, address: Value, offset: Operand, value: Operand) -> Any:
        return self.raw.store(self.value(value).raw, self.pointer(address, offset), align=1)

    def clear(self, address: Value, size: int) -> None:
        """Zero some bytes, without a call if they are few."""
        operands = literal(0, I8), literal(size, I64), literal(False, BOOL)
        self.call_raw("llvm.memset.p0.i64", ir.VoidType(), self.pointer(address), *operands)

    def stream(self, address: Value, offset: Operand, value: Value, alignment: int) -> None:
        """Store without first reading the line into the cache."""
        store = self.raw.store(value.raw, self.pointer(address, offset), align=alignment)
        store.set_metadata("nontemporal", self.module.raw.add_metadata([literal(1, I32)]))

    def _address(self, pointer: Any) -> Value:
        return Value(self, self.raw.ptrtoint(pointer, llvm_type(I64)), I64)

    # Aligned words that threads share

    def glance(self, address: Value) -> Value:
        """Read a word afresh each time, in no particular order with other accesses."""
        raw = self.raw.load_atomic(self.pointer(address), "monotonic", 8, typ=llvm_type(I64))
        return Value(self, raw, I64)

    def acquire(self, address: Value) -> Value:
        """Read a word, and see all that its writer did before writing it."""
        raw = self.raw.load_atomic(self.pointer(address), "acquire", 8, typ=llvm_type(I64))
        return Value(self, raw, I64)

    def release(self, address: Value, value: Operand) -> None:
        """Write a word for `acquire` to read."""
        pointer = self.raw.inttoptr(address.raw, llvm_type(I64).as_pointer())
        self.raw.store_atomic(self.value(value).raw, pointer, "release", 8)

    def atomic(self, operation: str, address: Value, operand: Operand) -> Value:
        """Apply add, min, xchg, ... to a word in one step, and return what it held."""
        pointer = self.pointer(address)
        raw = self.raw.atomic_rmw(operation, pointer, self.value(operand).raw, "seq_cst")
        return Value(self, raw, I64)

    def fence(self) -> None:
        """Keep later reads after earlier writes."""
        self.raw.fence("seq_cst")


def _returned(dtype: DType | None) -> Any:
    return ir.VoidType() if dtype is None else llvm_type(dtype)
