"""Checks that compiled code and the interpreter both give an expected result."""

import copy

import numpy as np
import pytest


def same(found, expected, rtol=0):
    """Types count, and so do dtypes and shapes."""
    assert type(found) is type(expected), f"{found!r} is not like {expected!r}"
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            same(*pair, rtol)
    elif expected is not None:
        found, expected = np.asarray(found), np.asarray(expected)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(found, expected)
        else:
            np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol=rtol)


def check(kernel, *arguments, gives, rtol=0, **keywords):
    for run in (kernel, kernel.interpret):
        same(run(*arguments, **keywords), gives, rtol)


def check_like_python(kernel, *calls):
    """For kernels that mean the same as plain Python. Each run gets its own arguments."""
    for arguments in calls:
        expected = kernel.function(*copy.deepcopy(arguments))
        for run in (kernel, kernel.interpret):
            same(run(*copy.deepcopy(arguments)), expected)


def check_raises(kernel, *arguments, error, match=None):
    for run in (kernel, kernel.interpret):
        with pytest.raises(error, match=match):
            run(*arguments)
