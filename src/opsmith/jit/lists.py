"""A kernel that is called once for each position of some lists."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from opsmith.jit.arguments import Adapter
from opsmith.jit.kernel import Kernel
from opsmith.jit.nesting import mapped
from opsmith.jit.processors import CPU, Processor
from opsmith.jit.specialiser import Candidate, lock
from opsmith.language.signature import Parameter
from opsmith.runtime.dispatch import Mode, Outcome


class ListKernel(Kernel):
    """Lists among the arguments give one item to each call, and the others go to every call.

    The first argument is a list, and so are the `Output` ones, which alone may be written. All the
    calls are checked before any of them writes, and all read what was there beforehand.
    """

    _takes_lists = True

    def _adapted(self, adapter: Adapter, parameter: Parameter, value: Any) -> Any:
        name, adapted = parameter.name, super()._adapted
        if isinstance(value, list | tuple) and not parameter.constant:
            items = ((parameter._replace(name=f"{name}[{n}]"), x) for n, x in enumerate(value))
            return [adapted(adapter, *item) for item in items]
        if parameter is self._names[0] or (parameter.output and value is not None):
            raise TypeError(f"{name} must be a list of tensors, not {type(value).__name__}")
        return adapted(adapter, parameter, value)

    def _run(self, arguments: tuple[Any, ...], on: Processor = CPU, mode: Mode = Mode.RUN) -> Any:
        if mode is Mode.REHEARSE:
            for position, call in enumerate(self._calls(arguments)):
                with self._naming(arguments, position):
                    super()._run(call, on, mode)
            return None
        self._require_equal_lengths(arguments)
        variants, candidates = tuple[Candidate, ...](), dict[int, Iterator[Candidate]]()
        result = self._invoke(arguments, self._variants, Mode.LISTS | Mode.WATCH, on)
        while isinstance(result, int) and result < 0:
            if ~result not in candidates:
                candidates[~result] = self._candidates(_item(arguments, ~result), on)
            with lock:
                variants += (next(candidates[~result]),)
            result = self._invoke(arguments, variants, Mode.LISTS, on)
        if result != Outcome.READY:
            return result
        self._rehearse(arguments, on)  # Most mistakes show before anything is copied.
        return self._on_copies(arguments, partial(super()._run, on=on), on)

    def _calls(self, arguments: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        self._require_equal_lengths(arguments)
        return [_item(arguments, position) for position in range(len(arguments[0]))]

    def _sample(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        if not arguments[0]:
            raise ValueError(f"{self._names[0].name} is empty, so there is no code to show")
        return _item(arguments, 0)

    def _interpreted(self, arguments: tuple[Any, ...]) -> Any:
        return self._on_copies(arguments, super()._interpreted, CPU)

    def _on_copies(self, arguments: tuple[Any, ...], run: Callable[..., Any], on: Processor) -> Any:
        """Make the calls one by one, each writing copies that go back only when all are done."""
        results, pairs = [], []
        for position, call in enumerate(map(list, self._calls(arguments))):
            for number, (parameter, array) in enumerate(zip(self._names, call, strict=True)):
                if parameter.output and isinstance(array, np.ndarray):
                    call[number] = on.copy(array)
                    if not array.flags.writeable:
                        call[number].flags.writeable = False
                    pairs.append((array, call[number]))
            with self._naming(arguments, position):
                results.append(run(tuple(call)))
        for array, copy in pairs:
            on.assign(array, copy)
        originals = {id(copy): array for array, copy in pairs}
        return mapped(lambda x: originals.get(id(x), x), results)

    @contextmanager
    def _naming(self, arguments: tuple[Any, ...], position: int) -> Iterator[None]:
        """Give an error the position: on the list that starts its message, or else in a note."""
        try:
            yield
        except Exception as error:
            subject, _, rest = str(error).partition(" ")
            given = dict(zip((parameter.name for parameter in self._names), arguments, strict=True))
            if error.args == (str(error),) and isinstance(given.get(subject), list):
                error.args = (f"{subject}[{position}] {rest}",)
            else:
                error.add_note(f"at item {position} of the lists")
            raise

    def _require_equal_lengths(self, arguments: tuple[Any, ...]) -> None:
        count, first = len(arguments[0]), self._names[0].name
        for parameter, value in zip(self._names, arguments, strict=True):
            if isinstance(value, list) and len(value) != count:
                raise ValueError(
                    f"{parameter.name} has {len(value)} items, but {first} has {count}"
                )


def _item(arguments: Sequence[Any], position: int) -> tuple[Any, ...]:
    return tuple(x[position] if isinstance(x, list) else x for x in arguments)
