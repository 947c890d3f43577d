"""`Output`, `as_scalar`, the layout of results, `bit_count` and rehearsals."""

import numpy as np
import pytest
from language.agreement import check, check_raises

from opsmith import KernelError, grad, kernel
from opsmith.language import Output


@kernel
def differences(x, out: Output):
    if len(x) != len(out):
        raise ValueError("the lengths differ")
    for i in range(len(x)):
        out[i] = x[i] - x[i - 1]
        assert out[i] < 100


@pytest.mark.parametrize("shift", [0, 1, 2])
def test_what_overlaps_an_output_reads_as_before_the_call(shift):
    for run in (differences, differences.interpret):
        a = np.arange(69) ** 2 % 97
        x, out = a[1:-1], a[shift:][:67]
        expected = x - np.roll(x, 1)
        run(x, out)
        assert out.tolist() == expected.tolist()


def test_a_rehearsal_makes_only_the_checks_that_come_before_any_cell():
    x, out = np.arange(67) * 1000, np.zeros(67, int)
    assert differences.rehearse(x, out) is None
    assert not out.any()
    with pytest.raises(ValueError, match="the lengths differ"):
        differences.rehearse(x, out[1:])
    with pytest.raises(AssertionError):
        differences(x, out)


@kernel
def first(x, shape=()):
    result = output_tensor(shape, x.dtype)
    result[(0,) * len(shape)] = x[0]
    return as_scalar(result)


def test_as_scalar_keeps_half_precision():
    check(first, np.float16([1.5]), gives=np.float16(1.5))
    check(first, np.array([True]), gives=np.True_)
    check_raises(first, np.ones(1), (1,), error=KernelError, match="no axes")


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_a_tensor_like_another_has_its_layout(order):
    @kernel
    def doubled(x):
        y, zeros = np.empty_like(x), np.zeros_like(x, "int8")
        for i in grid(x.shape):
            y[i] = 2 * x[i]
        return y, zeros

    x = np.arange(7 * 9 * 11.0).reshape(7, 9, 11).transpose(order)
    expected = 2 * x, np.zeros_like(x, "int8")
    check(doubled, x, gives=expected)
    for run in (doubled, doubled.interpret):
        assert [y.strides for y in run(x)] == [y.strides for y in expected]


def test_a_tensor_that_is_not_zeroed_holds_what_is_written():
    @kernel
    def scatter(x, places):
        y = allocate(x.shape, x.dtype, zeroed=False)
        for i in range(len(x)):
            y[places[i]] = x[i]
        return y

    x, places = np.arange(99.0), np.arange(99) * 7 % 99
    check(scatter, x, places, gives=x[np.argsort(places)])
    assert grad(scatter)(x, places, cotangent=x).tolist() == places.tolist()
    assert "clear" not in scatter.assembly(x, places)


@kernel
def bit_counts(x):
    counts = np.empty_like(x)
    for i in range(len(x)):
        counts[i] = bit_count(x[i])
    return counts


@pytest.mark.parametrize("dtype", [np.int8, np.uint64])
def test_bit_count_is_of_the_twos_complement(dtype):
    x = np.random.default_rng(0).integers(0, 256, 67 * 8, np.uint8).view(dtype)
    ones = np.unpackbits(x.view(np.uint8)).reshape(len(x), -1).sum(1)
    check(bit_counts, x, gives=ones.astype(dtype))
    check_raises(bit_counts, np.ones(3), error=KernelError, match="needs an integer")
