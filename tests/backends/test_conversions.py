"""Casts between all dtypes, in vector bodies and tails, against their definition."""

import numpy as np
import pytest

from opsmith import Kernel
from opsmith.backends.llvm.target import host
from opsmith.ir.dtypes import DType
from opsmith.ir.evaluate import convert

NAMES = tuple(DType.__members__)
TARGETS = ["host", "x86-64"] if host().is_x86 else ["host"]


def casts(x):
    results = [output_tensor(x.shape, name) for name in NAMES]
    for i in range(len(x)):
        for result in results:
            result[i] = x[i]
    return results


def awkward_values(dtype):
    """The limits of the integers, ties of each float type, and the neighbours of both."""
    ties = [2**bits + odd for bits in (8, 11, 24, 53) for odd in (1, 3)]
    integers = [
        *(2**bits + step for bits in (0, 7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, 0, 1)),
        *((tie << 62 - tie.bit_length()) + step for tie in ties for step in (-1, 0, 1)),
        *ties, 65504, 65519, 65520,
    ]  # fmt: skip
    numbers = integers
    if dtype.is_float:
        tiny = [odd * 2.0**-bits for bits in (1, 25, 134, 150) for odd in (1, 3)]
        middles = [*map(float, integers), *tiny, 3.39e38, 3.4e38, 1e300, np.inf, np.nan]
        numbers = [x * factor for x in middles for factor in (1, 1 - 2**-40, 1 + 2**-40)]
    numbers = [convert(x, dtype) for number in numbers for x in (number, -number)]
    noise = np.random.default_rng(0).integers(
        0, 2 if dtype is DType.bool else 256, 259 * dtype.size
    )
    return np.concatenate([np.array(numbers, dtype.numpy), np.uint8(noise).view(dtype.numpy)])


def numbers_in(x):
    with np.errstate(invalid="ignore"):  # Some of the NaNs are signalling.
        return (x.astype(float) if DType[x.dtype.name].is_float else x).tolist()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("source", list(DType), ids=str)
def test_casts(source, target):
    x = awkward_values(source)
    for dtype, result in zip(DType, Kernel(casts, target=target)(x), strict=True):
        # As text, which tells -0.0 from 0.0 and lets NaN equal itself.
        pairs = zip(numbers_in(x), numbers_in(result), strict=True)
        wrong = [(old, new) for old, new in pairs if repr(new) != repr(convert(old, dtype))]
        assert not wrong, dtype
