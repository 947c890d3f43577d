"""What the first phase works out from layouts and values, and the work that it leads to."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opsmith.acl.binding import Binding, consult
from opsmith.acl.checks import check_tensors, report_refusals
from opsmith.acl.findings import AclError
from opsmith.acl.memory import Region
from opsmith.acl.ordering import Work
from opsmith.acl.views import View, stand_in
from opsmith.language import Output, grid
from opsmith.language.elements import require_dtype
from opsmith.operators.aclnn import Declaration
from opsmith.operators.copies import copy
from opsmith.operators.declaration import operator
from opsmith.operators.rules import able_to_hold, flattened

_ALIGNMENT = 64

Array = np.ndarray[Any, Any]
Place = int | slice | None
"""Where an argument's tensors are among all those of a call. None is for a null pointer."""


class Part(NamedTuple):
    """A tensor in the workspace."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int

    def within(self, workspace: Region | None) -> Array:
        if workspace is None:
            return stand_in(self.shape, self.dtype)
        return np.ndarray(self.shape, self.dtype, workspace.cells, self.offset)


class Plan:
    """Making one validates a call. It serves every call with the same layouts and values."""

    def __init__(
        self,
        declaration: Declaration,
        binding: Binding,
        places: Mapping[str, Place],
        views: Sequence[View],
        numbers: Mapping[str, Any],
    ) -> None:
        self.name, self._binding, self.places = declaration.name, binding, places
        self._numbers, self.workspace_size = numbers, 0
        self._size: int | None = sum(view.cells.nbytes for view in views)
        self.labels: list[str] = []
        self._written: list[bool] = []
        self._packed = [n for n, view in enumerate(views) if view.layout.paired]
        self._reshaped: dict[int, tuple[int, ...]] = {}
        self._staged: dict[int, Part] = {}
        self._scratch: dict[str, Part] = {}
        arguments, groups = declaration.arguments, {}
        self.listed = list(declaration.listed)
        self.resized: tuple[int, int] | None = None
        """The position of the tensor that takes the returned shape: as an argument, and a view."""
        for name, place in places.items():
            found = self.positions(name)
            labels = [
                f"{name}[{n}]" if isinstance(place, slice) else name for n in range(len(found))
            ]
            groups[name] = [
                (label, views[n].layout) for label, n in zip(labels, found, strict=True)
            ]
            self.labels += labels
            self._written += [arguments[name].writes] * len(found)
        check_tensors(arguments, groups)
        values = self._values(views, None)
        report_refusals(declaration, values)
        if declaration.check:
            consult(declaration.check, values)
        for name, argument in arguments.items():
            if argument.measure:
                shape, dtype = consult(argument.measure, values)
                self._scratch[name] = self._reserve(shape, require_dtype(dtype).numpy)
            if argument.holds and places[name] is not None:
                shapes = consult(argument.holds, values)
                shapes = shapes if isinstance(places[name], slice) else [shapes]
                for position, shape in zip(self.positions(name), shapes, strict=False):
                    self._fit(position, views[position], tuple(shape))
            if argument.single:
                self._reshaped |= dict.fromkeys(self.positions(name), ())
            if argument.resized and places[name] is not None:
                self.resized, self._size = (self.listed.index(name), self.positions(name)[0]), None
        self._is_plain = not (self._staged or binding.returned)
        self._rehearse(views)

    def positions(self, name: str) -> range:
        place = self.places[name]
        if isinstance(place, slice):
            return range(place.start, place.stop)
        return range(0) if place is None else range(place, place + 1)

    def work(self, views: Sequence[View], workspace: Region | None) -> Work:
        uses = [("workspace", workspace, True)] if workspace else []
        for label, view, written in zip(self.labels, views, self._written):  # noqa: B905
            if view.region:
                uses.append((label, view.region, written))
            elif view.fault:
                raise AclError(f"{label} {view.fault}")
        values = self._values(views, workspace)
        run: Callable[[], Any] = self._binding.bound(self._binding.kernel, values)
        if not self._is_plain:
            run = functools.partial(self._deliver, run, views, values, workspace)
        return self.name, run, uses, self._size

    def _rehearse(self, views: Sequence[View]) -> None:
        def attempt() -> None:
            self._binding.bound(self._binding.kernel.rehearse, self._values(views, None))()

        try:
            attempt()
        except ValueError as error:
            # Programs often give a result that has no axes the shape (1,).
            cells = [n for n, x in enumerate(views) if self._written[n] and x.layout.shape == (1,)]
            if not cells:
                raise
            self._reshaped |= dict.fromkeys(cells, ())
            try:
                attempt()
            except Exception:
                raise error from None

    def _reserve(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Part:
        part = Part(tuple(shape), dtype, -(-self.workspace_size // _ALIGNMENT) * _ALIGNMENT)
        if size := math.prod(shape) * dtype.itemsize:
            self.workspace_size = part.offset + size
        return part if size else part._replace(offset=0)

    def _fit(self, position: int, view: View, shape: tuple[int, ...]) -> None:
        layout, needed = view.layout, math.prod(shape)
        if layout.size < needed:
            raise ValueError(
                f"{self.labels[position]} has shape {layout.shape}, but needs room for {shape}"
            )
        if layout.shape != shape and (layout.is_contiguous or not needed):
            self._reshaped[position] = shape
        elif layout.shape != shape:
            self._staged[position] = self._reserve(shape, layout.element)

    def _values(self, views: Sequence[View], workspace: Region | None) -> dict[str, Any]:
        arrays: list[Any] = [view.cells for view in views]
        for position in self._packed:
            arrays[position] = arrays[position], views[position].layout.paired
        for position, shape in self._reshaped.items():
            size, array = math.prod(shape), arrays[position]
            arrays[position] = (array.reshape(-1)[:size] if size else array.flat[:0]).reshape(shape)
        for position, part in self._staged.items():
            arrays[position] = part.within(workspace)
        values, whole = {**self._numbers}, tuple(arrays)
        for name, place in self.places.items():
            values[name] = None if place is None else whole[place]
        for name, part in self._scratch.items():
            values[name] = part.within(workspace)
        return values

    def _deliver(
        self,
        run: Callable[[], Any],
        views: Sequence[View],
        values: Mapping[str, Any],
        workspace: Region | None,
    ) -> Any:
        result = run()
        if names := self._binding.returned:
            results = result if isinstance(result, tuple) else () if result is None else (result,)
            if len(results) != len(names):
                raise TypeError(f"it returned {len(results)} values, for {len(names)} outputs")
            for name, each in zip(names, results, strict=True):
                if values[name] is not None:
                    _copy(np.asarray(each), values[name])
        for position, part in self._staged.items():
            _spread(part.within(workspace).reshape(-1), views[position].cells)
        return result


@operator()
def _copy(result: Any, out: Output) -> None:
    copy(result, able_to_hold(out, result.shape, result.dtype))


@operator()
def _spread(flat: Any, out: Output) -> None:
    for i in grid(out.shape):
        if flattened(i, out.shape) < flat.size:
            out[i] = flat[flattened(i, out.shape)]
