"""A `ListKernel`'s calls on a GPU, with one launch for all of them."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opsmith.jit.gpu.calls import GpuCall
from opsmith.jit.kernel import Kernel, lock
from opsmith.language import grid
from opsmith.runtime.cuda.batches import CannotWait, Deferring, launch_together
from opsmith.runtime.cuda.session import Session
from opsmith.runtime.cuda.tensors import row_major

Calls = Sequence[tuple[Any, ...]]


def run_lists(call: GpuCall) -> list[Any]:
    calls = call.kernel._calls(call.arguments)
    if not _are_entangled(call, calls):
        with contextlib.suppress(CannotWait):
            sessions = [call.item(*pair, Deferring) for pair in enumerate(calls)]
            for jobs in itertools.zip_longest(*(session.jobs for session in sessions)):
                with lock:  # It may compile.
                    launch_together(call.stream, [job for job in jobs if job])
            return [session.result for session in sessions]
    return _on_copies(call, calls)


def _arrays(call: GpuCall, arguments: Sequence[Any]) -> Iterator[tuple[int, Any, bool]]:
    """Each array's place among the arguments, itself, and whether it is an output."""
    for n, (parameter, value) in enumerate(zip(call.kernel._names, arguments, strict=True)):
        if type(value) is np.ndarray:
            yield n, value, parameter.output


def _are_entangled(call: GpuCall, calls: Calls) -> bool:
    """Whether some run of overlapping tensors is written, and belongs to several calls."""
    pairs = zip(call.kernel._names, call.arguments, strict=True)
    if not any(parameter.output and value is not None for parameter, value in pairs):
        return False
    stretches = sorted(
        (*call.adapter.tensor(array).span, position, written)
        for position, arguments in enumerate(calls)
        for _, array, written in _arrays(call, arguments)
    )
    end, owners, is_written = 0, set[int](), False
    for low, high, position, written in (each for each in stretches if each[0] < each[1]):
        if low >= end:
            owners, is_written = set(), False
        owners.add(position)
        end, is_written = max(end, high), is_written or written
        if is_written and len(owners) > 1:
            return True
    return False


def _on_copies(call: GpuCall, calls: Calls) -> list[Any]:
    """Make the calls one by one, each writing copies that go back only when all are done."""
    results, pairs = [], []
    for position, arguments in enumerate(map(list, calls)):
        for n, array, written in _arrays(call, arguments):
            if written:
                arguments[n] = _copied(call, array)
                pairs.append((array, arguments[n]))
        results.append(call.item(position, tuple(arguments), Session).result)
    for pair in pairs:
        call.made(_COPY, pair, Session)
    return results


def _copied(call: GpuCall, array: Any) -> Any:
    old = call.adapter.tensor(array)
    owner, address = call.stream.empty(old.shape, old.dtype, range(len(old.shape)))
    strides = [step * old.dtype.size for step in row_major(old.shape)]
    new = old._replace(owner=owner, address=address, strides=strides)
    call.made(_COPY, (call.adapter.replacement(array, new._replace(writable=True)), array), Session)
    return call.adapter.replacement(array, new)


def _copy(target: Any, source: Any) -> None:
    for i in grid(source.shape):
        target[i] = source[i]


_COPY = Kernel(_copy)
