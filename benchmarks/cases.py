"""What a suite is made of."""

from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    name: str
    size: str
    inputs: Callable[[], tuple]
    """Makes the arguments, as NumPy arrays, the same in every process."""
    expected: Callable
    """The right result for those arguments."""
    contestants: dict[str, Callable]
    """Each takes the arguments, and gives the call to time, on its own kind of array."""
    tolerance: float = 0.0


def matches(actual, expected, tolerance):
    import numpy as np

    if isinstance(expected, list | tuple):
        return all(matches(*pair, tolerance) for pair in zip(actual, expected, strict=True))
    if str(getattr(actual, "dtype", "")) == "torch.bfloat16":
        actual = actual.float()
    actual, expected = np.asarray(actual, np.float32), np.asarray(expected, np.float32)
    scale = np.abs(expected).max(initial=1)
    return (
        actual.shape == expected.shape
        and np.abs(actual - expected).max(initial=0) <= tolerance * scale
    )
