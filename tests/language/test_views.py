"""Tensors of any rank and layout, and parts of them."""

import ml_dtypes
import numpy as np
import pytest
from language.agreement import check, check_raises

from opsmith import kernel
from opsmith.language import grid, output_tensor


@kernel
def copy(a):
    out = output_tensor(a.shape, a.dtype)
    for i in grid(a.shape):
        out[i] = a[i]
    return out


@kernel
def increment(a):
    for i in grid(a.shape):
        a[i] += 1


@pytest.mark.parametrize("rank", range(10))
def test_ranks(rank):
    shape = (2, 1, 3, 1, 2, 1, 2, 1, 5)[:rank]
    a = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    check(copy, a, gives=a)


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 3), (2, 0, 2)])
def test_empty(shape):
    check(copy, np.zeros(shape, np.float32), gives=np.zeros(shape, np.float32))


@pytest.mark.parametrize("dtype", [bool, ml_dtypes.bfloat16, ">i2", ">f2", ">u4", ">f4", ">f8"])
def test_dtypes_and_byte_order(dtype):
    a = (np.arange(37) % 5).astype(dtype)
    native = a.astype(a.dtype.newbyteorder("="))
    check(copy, a, gives=native)
    increment(a)
    increment.interpret(a)
    np.testing.assert_array_equal(a, (native + 2).astype(dtype))


def unaligned(a):
    moved = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    moved[...] = a
    return moved


def field(a):
    records = np.zeros(a.shape, [("tag", "u1"), ("value", a.dtype)])
    records["value"] = a
    return records["value"]


@pytest.mark.parametrize(
    "arrange", [np.transpose, np.flip, lambda a: a[::2, 1::3], unaligned, field]
)
def test_layouts(arrange):
    a = arrange(np.arange(5 * 67, dtype=np.float32).reshape(5, 67))
    before = a.copy()
    check(copy, a, gives=before)
    increment(a)
    increment.interpret(a)
    np.testing.assert_array_equal(a, before + 2)


def test_broadcast_input():
    a = np.broadcast_to(np.arange(5, dtype=np.float32)[:, None], (5, 67))
    check(copy, a, gives=a.copy())


def parts(a, k):
    return a[1], a[-1, ::-1], a[:, k], a.T, a[..., 1:-1], a[None, k:, :k:2], a[k::-2].T[1:]


def test_slices_and_transposes():
    @kernel
    def copies(a, k):
        return tuple(copy(part) for part in parts(a, k))

    a = np.arange(5 * 19).reshape(5, 19)
    for k in (0, 3, -2, 18, -19):
        check(copies, a, k, gives=parts(a, k))


def test_stores_through_views():
    @kernel
    def fill(n):
        out = output_tensor((2, n, 3), "int32")
        for i, plane in enumerate(out.transpose(2, 0, -2)):
            row = plane[-1][::-1]
            for j in range(len(row)):
                row[j] = 10 * i + j
        return out

    expected = np.zeros((2, 5, 3), np.int32)
    expected[1] = np.arange(5)[::-1, None] + [0, 10, 20]
    check(fill, 5, gives=expected)
    check_raises(fill, -1, error=ValueError, match="negative")
    check_raises(fill, 2**60, error=MemoryError)


def test_a_tensor_with_no_axes_is_a_number():
    @kernel
    def use(a):
        return a + 1, 6 & a, -a, ~a, abs(a), a[()], a.item(), a > 1, (1, 2, 3, 4)[a], max(a, 5)

    expected = *np.int32([4, 2, -3, -4, 3, 3]), 3, np.True_, 4, np.int32(5)
    check(use, np.array(3, np.int32), gives=expected)


def test_an_index_error_names_everything():
    @kernel
    def cell(table, i, j):
        return table[i, j] if i != 9 else table[0, 0]

    a = np.arange(6).reshape(2, 3)
    check(cell, a, -2, -1, gives=a[0, 2])
    check(cell, a, 9, 9, gives=a[0, 0])
    for j in (3, -4, 2**62, -(2**63)):
        text = rf"index \(1, {j}\) is out of range for table, whose shape is \(2, 3\)"
        check_raises(cell, a, 1, j, error=IndexError, match=text)
    with pytest.raises(IndexError, match=r"test_views.py.*\n.*return table\[i, j\].*\n +\^{11}$"):
        cell(a, 2, 0)


def test_an_output_whose_extent_is_computed():
    @kernel
    def positive(a):
        count = 0
        for x in a:
            count += x > 0
        out, k = output_tensor((count,), a.dtype), 0
        for x in a:
            if x > 0:
                out[k] = x
                k += 1
        return out

    a = np.random.default_rng(0).normal(size=67)
    check(positive, a, gives=a[a > 0])
    check(positive, -abs(a), gives=a[:0])
