"""Zeroing the part of a new array that a kernel will not write.

`opsmith_clear_outside(data, itemsize, rank, axes)` takes a C-contiguous array and `rank` records of
`Axis`. It zeroes every cell outside the box that they describe, and may zero cells inside it. The
one cell of an array of rank 0 is always zeroed.
"""

from __future__ import annotations

from opsmith.backends.llvm.builder import Builder, Module
from opsmith.backends.llvm.records import Field, Record
from opsmith.backends.llvm.values import Value, maximum, minimum, select
from opsmith.ir.dtypes import I64

# Stepping around a run of cells costs about as much as zeroing this many bytes.
_SKIP_BYTES = 256
# Zeroing this many bytes is one unit of the work that the grain counts.
_UNIT_BYTES = 16
_MAX_CHUNKS = 1024


class Axis(Record):
    """The box holds the indices `low <= index < high`. Either bound may lie beyond the axis."""

    extent = Field()
    low = Field()
    high = Field()

    def bounds(self) -> tuple[Value, Value]:
        """The bounds, brought within the axis and into order."""
        low = minimum(maximum(self.low, 0), self.extent)
        return low, minimum(maximum(self.high, low), self.extent)


class Job(Record):
    data = Field()
    bytes = Field()
    chunk_bytes = Field()
    axes = Field()
    last_axis = Field()  # The innermost that the box does not cover, or 0 to zero everything.


def define(module: Module) -> None:
    with module.function("clear.span", [I64] * 4, exported=False) as b:
        _clear_span(b, *b.args)
    with module.function("clear.slab", [I64] * 6, exported=False, inline=False) as b:
        _clear_slab(b, *b.args)
    with module.function("clear.chunk", [I64, I64], I64, exported=False) as b:
        _clear_chunk(b, Job(b.args[0]), b.args[1])
    with module.function("opsmith_clear_outside", [I64] * 4, inline=False) as b:
        _clear_outside(b, *b.args)


def _clear_outside(b: Builder, data: Value, itemsize: Value, rank: Value, axes: Value) -> None:
    total, inside = b.variable(itemsize), b.variable(select(rank > 0, itemsize, 0))
    # The box is made of equal contiguous runs, which start at the last axis that it does not cover.
    run, last_axis = b.variable(0), b.variable(0)
    with b.range(0, rank) as index:
        axis = Axis(axes + index * Axis.size)
        low, high = axis.bounds()
        total.set(total.get() * axis.extent)
        inside.set(inside.get() * (high - low))
        partial = high - low < axis.extent
        run.set(select(partial, itemsize, run.get()) * (high - low))
        last_axis.set(select(partial, axis.address, last_axis.get()))
    with b.when(inside.get() == total.get(), likely=True):
        b.ret()

    skips = (inside.get() > 0) & (run.get() >= _SKIP_BYTES)
    runs = inside.get() / maximum(run.get(), 1)
    work = total.get() - select(skips, inside.get() - runs * _SKIP_BYTES, 0)
    grain = b.load(b.symbol("opsmith_grain")) * _UNIT_BYTES
    chunks = select(work >= 2 * grain, minimum(total.get() / grain, _MAX_CHUNKS), 1)
    job = Job(b.stack(Job.size))
    job.data, job.bytes, job.axes = data, total.get(), axes
    job.chunk_bytes = (total.get() / chunks + 64) & -64
    job.last_axis = select(skips, last_axis.get(), 0)
    b.run("opsmith_parallel", b.symbol("clear.chunk"), job.address, chunks)


def _clear_chunk(b: Builder, job: Job, chunk: Value) -> None:
    """A chunk is a window on the array's bytes, so any shape of box can be shared out."""
    start = job.data + chunk * job.chunk_bytes
    window = start, start + job.chunk_bytes
    with b.branch(job.last_axis == 0) as (everything, outside):
        with everything:
            b.run("clear.span", job.data, job.data + job.bytes, *window)
        with outside:
            b.run("clear.slab", job.data, job.bytes, job.axes, job.last_axis, *window)
    b.ret(0)


def _clear_slab(
    b: Builder, data: Value, size: Value, first_axis: Value, last_axis: Value, *window: Value
) -> None:
    """Zero what is outside the box and inside the window, in the subarray at `data`."""
    axis = Axis(first_axis)
    low, high = axis.bounds()
    stride = size / axis.extent
    b.run("clear.span", data, data + low * stride, *window)
    with b.when(first_axis != last_axis):
        start, stop = (edge - data for edge in window)
        rows = maximum(low, start / stride), minimum(high, (stop + stride - 1) / stride)
        with b.range(*rows) as row:
            inner = first_axis + Axis.size
            b.run("clear.slab", data + row * stride, stride, inner, last_axis, *window)
    b.run("clear.span", data + high * stride, data + size, *window)


def _clear_span(b: Builder, start: Value, stop: Value, *window: Value) -> None:
    start, stop = maximum(start, window[0]), minimum(stop, window[1])
    with b.when(start < stop):
        b.call("memset", start, 0, stop - start)
