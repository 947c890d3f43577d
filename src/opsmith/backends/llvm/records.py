"""Structures of 64-bit words in memory, with named fields."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from opsmith.backends.llvm.values import Operand, Value

WORD = 8


class Field:
    """One word of a record, or the first of `words`."""

    def __init__(self, words: int = 1) -> None:
        self._words = words

    def __set_name__(self, owner: type[Record], name: str) -> None:
        self.offset = owner.size
        owner.size += WORD * self._words

    def __get__(self, record: Record, owner: type[Record]) -> Value:
        return record.address.b.load(record.address, self.offset)

    def __set__(self, record: Record, value: Operand) -> None:
        record.address.b.store(record.address, self.offset, value)


class Record:
    """Subclass with `Field`s; an instance reads and writes the structure at an address."""

    size: ClassVar[int] = 0

    def __init__(self, address: Value) -> None:
        self.address = address

    @classmethod
    def offset_of(cls, field: str) -> int:
        return int(vars(cls)[field].offset)

    def address_of(self, field: str) -> Value:
        return self.address + self.offset_of(field)
