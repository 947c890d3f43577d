"""Compiled code: as it is cached, and as the native call path sees it."""

from __future__ import annotations

import functools
import pickle
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith.backends.cpu.frame import ENTRY
from opsmith.ir.dtypes import DType
from opsmith.ir.source import Failure, Path, Placeholder, render
from opsmith.language.captures import Captures
from opsmith.runtime import dispatch, library


@dataclass(frozen=True, eq=False)
class Compiled:
    code: bytes
    failures: tuple[Failure, ...]
    fingerprints: dict[Path, str]
    arrays: tuple[Path, ...]
    """The captured arrays that follow the passed arguments."""
    outputs: frozenset[DType]
    written: tuple[bool, ...]
    """For each array, whether the code may write it."""

    def dumps(self) -> bytes:
        return pickle.dumps(self)

    @staticmethod
    def loads(data: bytes) -> Compiled:
        compiled: Compiled = pickle.loads(data)  # The cache gives only this user's intact entries.
        return compiled

    @functools.cached_property
    def linked(self) -> Any:
        from opsmith.backends.llvm.machine import Library

        for dtype in self.outputs:
            dispatch.register(dtype)
        return Library(self.code, [ENTRY], self.imports())

    def imports(self) -> dict[str, int]:
        return library.symbols()


class Variant:
    """Compiled code with the captures of this process. It keeps alive all that its record names."""

    def __init__(
        self,
        compiled: Compiled,
        captures: Captures,
        passed: Sequence[int],
        key: Sequence[int],
        on_gpu: tuple[bytes, bytes] | None,
        *,
        built_in: bool,
    ) -> None:
        """`passed` is the part of the key that comes before the captured arrays."""
        self._compiled, self._captures, self._built_in = compiled, captures, built_in
        self._on_gpu = on_gpu
        place = [*map(dispatch.address, on_gpu)] if on_gpu else [0, 0]
        self.key = dispatch.words([*place, *key])
        arrays = [id(captures[path]) for path in compiled.arrays]
        watches = [] if built_in else captures.watches
        written = [position for position, writes in enumerate(compiled.written) if writes]
        total = sum(word * (2 * position + 1) for position, word in enumerate(passed))
        wrapped = (total + (1 << 63)) % (1 << 64) - (1 << 63)
        header = compiled.linked[ENTRY], *place, wrapped
        start = dispatch.words([*header, *map(len, (key, arrays, watches, written)), *key, *arrays])
        self.record = start + dispatch.watch_table(watches) + dispatch.words(written)

    def exception(self, number: int, data: bytes) -> BaseException:
        exception, message, span = self._compiled.failures[number]
        holes = [part for part in message if isinstance(part, Placeholder)]
        words = struct.unpack_from("8s" * len(holes), data)
        values = (
            np.frombuffer(w, h.dtype.numpy, 1)[0].item() for w, h in zip(words, holes, strict=True)
        )
        kind = exception if isinstance(exception, type) else self._captures[exception]
        text = render(message, values)
        if self._built_in:
            return kind(text)
        # A bad subscript needs its line wherever it is shown. The user's own text stays as it is.
        if kind is IndexError:
            return IndexError(f"{text}\n{span}")
        error: BaseException = kind(text) if text else kind()
        error.add_note(str(span))
        return error
