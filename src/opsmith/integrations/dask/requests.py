"""A checked call of an operator, from which a rule builds lazy arrays."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from opsmith.integrations.shapes import Shape
from opsmith.jit.kernel import Kernel


class Request(NamedTuple):
    kernel: Kernel
    values: dict[str, Any]
    """By parameter. Every tensor is a Dask array."""
    dtypes: list[np.dtype[Any]]
    shapes: list[Shape]

    @property
    def name(self) -> str:
        return str(self.kernel.function.__name__)

    def located(self) -> Any:
        """`x` with no empty blocks, for an operator whose result depends on where a cell is."""
        if math.isnan((x := self.values["x"]).size):
            raise ValueError(
                f"{self.name} needs to know where each block starts: call compute_chunk_sizes"
            )
        return x.rechunk(tuple(tuple(filter(None, sizes)) or (0,) for sizes in x.chunks))


def meta(rank: int, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    return np.empty((0,) * rank, dtype)
