"""Loads and stores of scalars and vectors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from llvmlite import ir

from opsmith.analysis.layouts import MAX_INTERLEAVE
from opsmith.backends.conversions import held_as
from opsmith.backends.llvm.values import (
    Value,
    concatenate,
    intrinsic,
    literal,
    llvm_type,
    mangled,
    select,
    trailing_zeros,
)
from opsmith.ir.dtypes import BOOL, I32, U8, DType, integer
from opsmith.ir.expressions import Tensor

SHUFFLED_STEPS = (-1, *range(1, MAX_INTERLEAVE + 1))
_LINE = 64


class Place(NamedTuple):
    """Some cells: one, or one at each of a vector of offsets, or `lanes` that are `step` apart."""

    tensor: Tensor
    base: Value
    offset: Value
    lanes: int = 1
    step: int | None = None
    streams: Value | None = None
    """Whether stores should pass the cache by, if they may."""

    @property
    def dtype(self) -> DType:
        return U8 if self.tensor.dtype is BOOL else held_as(self.tensor.dtype)

    def moved(self, cells: int, lanes: int) -> Place:
        """Adjacent cells that start some way from the first of these."""
        return self._replace(offset=self.offset + cells * self.dtype.size, lanes=lanes, step=1)


def load(place: Place, mask: Value | None, gaps: Sequence[int], *, unchanging: bool) -> Value:
    """Interleaved cells at these gaps, 0 among them, are all loaded, from the same vectors."""
    value = _load(place, mask, unchanging, gaps)
    return _swapped(value, place.tensor).to(held_as(place.tensor.dtype))


def prefetch(place: Place, distance: Value) -> None:
    """Ask for the lines some bytes beyond those of the cells. Any address is safe."""
    b = place.base.b
    for start in range(0, (place.step or 0) * place.lanes * place.dtype.size, _LINE):
        pointer = b.pointer(place.base, place.offset + distance + start)
        to_read, second_level, data = (literal(n, I32) for n in (0, 2, 1))
        b.call_raw("llvm.prefetch.p0", ir.VoidType(), pointer, to_read, second_level, data)


def load_scattered(
    place: Place, cells: Sequence[int], owners: Sequence[int], mask: Value | None
) -> Value:
    """Distinct cells near a place, each wanted if its owner's lane of the mask is."""
    value = _covering(place, cells, dict(zip(cells, owners, strict=True)), mask, unchanging=False)
    return _swapped(value, place.tensor).to(held_as(place.tensor.dtype))


def store(place: Place, values: Sequence[Value], mask: Value | None) -> None:
    """Store one value, or several that go to neighbouring cells."""
    parts = [_swapped(x.to(place.dtype), place.tensor).broadcast(place.lanes) for x in values]
    lanes, step, target = place.lanes, place.step, place.base.b.module.target
    if step == -1:
        backwards = range(lanes)[::-1]
        mask = None if mask is None else mask.shuffle(backwards)
        _store_adjacent(place.moved(1 - lanes, lanes), parts[0].shuffle(backwards), mask)
    elif lanes == 1 or step == 1:
        _store_adjacent(place, parts[0], mask)
    elif step and (len(parts) == step or target.masked_bits <= place.dtype.bits):
        # LLVM would pull a single long store apart into scalars.
        for cells in (range(start, start + lanes) for start in range(0, lanes * step, lanes)):
            picks = [min(n % step, len(parts) - 1) * lanes + n // step for n in cells]
            wanted = None if mask is None else mask.shuffle([n // step for n in cells])
            if len(parts) < step:
                gaps = place.base.b.vector([n % step < len(parts) for n in cells], BOOL)
                wanted = gaps if wanted is None else wanted & gaps
            _store_adjacent(place.moved(cells[0], lanes), concatenate(parts).shuffle(picks), wanted)
    else:
        for position, part in enumerate(parts):
            _masked("scatter", _spread(place, position), mask, part)


def store_positions(place: Place, first: Value, bits: Value) -> None:
    """What `StoreBits` does."""
    b = bits.b
    if b.module.target.has("avx512vbmi2"):
        counting, flags = b.vector(range(64), U8), b.raw.bitcast(bits.raw, llvm_type(BOOL, 64))
        name = f"llvm.experimental.vector.compress.{mangled(U8, 64)}"
        packed = b.call_raw(name, counting.raw.type, counting.raw, flags, counting.raw)
        b.store(place.base, place.offset, counting.like(packed).to(first.dtype) + first)
        return
    rest, offset = b.variable(bits), b.variable(place.offset)
    with b.loop() as loop:
        loop.leave_if(rest.get() == 0)
        b.store(place.base, offset.get(), trailing_zeros(rest.get()).to(first.dtype) + first)
        offset.set(offset.get() + first.dtype.size)
        rest.set(rest.get() & rest.get() - 1)


def _load(place: Place, mask: Value | None, unchanging: bool, gaps: Sequence[int] = (0,)) -> Value:
    lanes, step = place.lanes, place.step
    if lanes == 1 or (step == 1 and mask is None):
        value = place.base.b.load(place.base, place.offset, place.dtype, lanes)
        if unchanging:
            value.raw.set_metadata("invariant.load", value.b.module.raw.add_metadata([]))
        return value
    if step is None:
        return _masked("gather", place, mask)
    if step == 1:
        return _masked("load", place, mask)
    owner = {lane * step + gap: lane for lane in range(lanes) for gap in gaps}
    return _covering(place, range(0, lanes * step, step), owner, mask, unchanging)


def _covering(
    place: Place,
    cells: Sequence[int],
    owner: Mapping[int, int],
    mask: Value | None,
    unchanging: bool,
) -> Value:
    """Load whole vectors that cover the cells. The last ends with them, and reads no further."""
    lanes = place.lanes
    last = max(owner) + 1 - lanes
    starts, parts = [*range(min(owner), last, lanes), last], []
    for start in starts:
        covered = range(start, start + lanes)
        wanted = None if mask is None else mask.shuffle([owner.get(n, 0) for n in covered])
        if wanted is not None and not all(n in owner for n in covered):
            wanted &= wanted.b.vector([n in owner for n in covered], BOOL)
        parts.append(_load(place.moved(start, lanes), wanted, unchanging))
    holders = [next(n for n, start in enumerate(starts) if 0 <= c - start < lanes) for c in cells]
    picks = [n * lanes + cell - starts[n] for n, cell in zip(holders, cells, strict=True)]
    return concatenate(parts).shuffle(picks)


def _store_adjacent(place: Place, value: Value, mask: Value | None) -> None:
    b, size = place.base.b, value.lanes * value.dtype.size
    alignment = min(size & -size, b.module.target.vector_bits // 8)
    if mask is not None:
        _masked("store", place, mask, value)
    elif place.streams is None or alignment < 16:
        b.store(place.base, place.offset, value)
    else:
        # No fence follows: the atomic operations that pass a result to another thread serve.
        excess = place.base + place.offset & select(place.streams, alignment - 1, -1)
        with b.branch(excess == 0, likely=False) as (past, through):
            with past:
                b.stream(place.base, place.offset, value, alignment)
            with through:
                b.store(place.base, place.offset, value)


def _spread(place: Place, first: int) -> Place:
    if place.step is None:
        return place
    size = place.dtype.size
    steps = [(first + lane * place.step) * size for lane in range(place.lanes)]
    return place._replace(offset=place.offset + place.base.b.vector(steps, place.offset.dtype))


def _masked(kind: str, place: Place, mask: Value | None, *stored: Value) -> Value:
    b, lanes = place.base.b, place.lanes
    scattered = kind in ("gather", "scatter")
    pointers = b.pointer(place.base, place.offset.broadcast(lanes) if scattered else place.offset)
    active = (b.value(True, BOOL).broadcast(lanes) if mask is None else mask).raw
    name = f"llvm.masked.{kind}.{mangled(place.dtype, lanes)}.{f'v{lanes}' if scattered else ''}p0"
    if stored:
        b.call_raw(name, ir.VoidType(), stored[0].raw, pointers, active)
        return stored[0]
    # Maths functions are slower on zeros than on ones.
    filler = b.value(place.dtype.is_float, place.dtype).broadcast(lanes)
    return filler.like(
        b.call_raw(name, llvm_type(place.dtype, lanes), pointers, active, filler.raw)
    )


def _swapped(value: Value, tensor: Tensor) -> Value:
    if not tensor.swapped or value.dtype.size == 1:
        return value
    return intrinsic("bswap", value.view(integer(value.dtype.bits))).view(value.dtype)
