"""What the tests of every interface know about an operator."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import ml_dtypes
import numpy as np
from operators.inputs import is_float

import opsmith


class Call:
    """Arguments as `opsmith` takes them, with NumPy arrays for tensors."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs

    def to(self, function, **more):
        return function(*self.args, **self.kwargs | more)

    def converted(self, convert):
        """The same call with another interface's tensors."""
        keywords = {name: mapped(convert, value) for name, value in self.kwargs.items()}
        return Call(*mapped(convert, self.args), **keywords)

    def __repr__(self):
        shown = self.converted(lambda x: f"{x.dtype.str}{x.shape}, strides {x.strides}")
        return f"Call{shown.args} {shown.kwargs}"


class Invalid(NamedTuple):
    call: Call
    error: type[Exception]
    message: str
    """A regular expression."""


@dataclass(frozen=True)
class Record:
    name: str
    """Its path from `opsmith`."""
    reference: Callable
    """Takes the operator's arguments but `out`. Works exactly or in float64, and rounds once."""
    samples: Callable
    """From a NumPy generator to a few `Call`s, of which each costs a compile."""
    draw: Callable
    """From a NumPy generator to one `Call` of any dtype, shape and layout."""
    invalid: Callable
    """Gives `Invalid`s."""
    rtol: Callable = lambda call, dtype: 0
    """The relative error allowed in a float result of that dtype."""
    atol: Callable = lambda call, dtype: 0
    """The absolute error allowed besides, where terms may cancel."""
    brief: bool = False
    """Whether another record tests the same loops, so that one sample will do."""
    costly: bool = False
    """Whether its variants are slow to compile, so that only wider campaigns make many."""

    @property
    def operator(self):
        return attrgetter(self.name)(opsmith)

    def check(self, call, found):
        """Compare a result, as NumPy arrays or scalars, with the reference's."""
        with np.errstate(all="ignore"):
            expected = call.to(self.reference)
        for got, right in zip(leaves(found), leaves(expected), strict=True):
            got, right = np.asarray(got), np.asarray(right)
            assert (got.dtype.name, got.shape) == (right.dtype.name, right.shape), call
            if not is_float(right.dtype):
                np.testing.assert_array_equal(got, right, repr(call))
                continue
            rtol = self.rtol(call, right.dtype)
            atol = float(ml_dtypes.finfo(right.dtype).smallest_subnormal) if rtol else 0
            atol += self.atol(call, right.dtype)
            got, right = got.astype(float), right.astype(float)
            np.testing.assert_allclose(got, right, rtol, atol, err_msg=repr(call))

    def __repr__(self):
        return self.name


def mapped(convert, value):
    """The value with each array in it converted."""
    if isinstance(value, list | tuple):
        return type(value)(mapped(convert, item) for item in value)
    return convert(value) if isinstance(value, np.ndarray) else value


def leaves(value):
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]
