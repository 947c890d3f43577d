"""Which type an operation works in, and what a store makes of a value."""

from random import Random

import ml_dtypes
import numpy as np
import pytest
from language import formulas
from language.agreement import check, check_raises, same

from opsmith import kernel
from opsmith.language import bfloat16, float16, float32, int8, output_tensor, sqrt, uint8

INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [np.dtype(t) for t in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]


def samples(dtype, seed):
    values = np.random.default_rng(seed).integers(-(2**63), 2**63, 37).astype(dtype)
    values[:4] = np.iinfo(dtype).min, np.iinfo(dtype).max, np.array(-1).astype(dtype), 1
    return values


@kernel
def integer_operations(a, b):
    out = output_tensor((13, len(a)), a.dtype)
    for i, (x, y) in enumerate(zip(a, b, strict=True)):
        z = y | 1
        results = x + y, x - y, x * y, x // z, x % z, x & y, x ^ y, ~x, abs(x), x < y
        for k, result in enumerate((*results, x << (y & 7), x >> (y & 7), x ** (y & 3))):
            out[k, i] = result
    return out


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_wrap_as_in_numpy(dtype):
    x, y = samples(dtype, 0), np.roll(samples(dtype, 1), -2)
    with np.errstate(all="ignore"):
        results = x + y, x - y, x * y, x // (y | 1), x % (y | 1), x & y, x ^ y, ~x, abs(x), x < y
        expected = np.array([*results, x << (y & 7), x >> (y & 7), x ** (y & 3)], dtype)
    check(integer_operations, x, y, gives=expected)


def test_every_pair_of_types_promotes_as_in_numpy():
    @kernel
    def table(values):
        return tuple((x + y, x < y) for x in values[:1] for y in values)

    types = [np.bool_, *(t.type for t in INTEGERS), np.float32, np.float64]
    values = [np.array(-3 - k).astype(t)[()] for k, t in enumerate(types)]
    for k in range(len(values)):
        turned = tuple(values[k:] + values[:k])
        with np.errstate(all="ignore"):
            check(table, turned, gives=table.function(turned))


def test_python_numbers_are_weak():
    @kernel
    def mixed(u, f, n, x):
        k = 2
        return (
            (u[0] + 100, u[0] + 300, u[0] * n, u[0] * k, u[0] * -1, u[0] * len(u), u[0] / 8),
            (f[0] * 0.5, f[0] * x, f[0] + n, u[0] * x, n * x, n // 2, sqrt(u[0] // 2), 2**-1),
            tuple(u[0] * w for _, w in ((0, 2),)),
            (u[0] * (not 0), u[0] * (2 in (2, 3)), (u[0] > 1) + (u[0] > 1), True + True),
        )

    i64, f32, f64 = np.int64, np.float32, np.float64
    expected = (
        (np.uint8(44), i64(500), i64(600), i64(400), i64(-200), i64(200), f64(25)),
        (f32(1), f32(3), f32(5), f64(300), 4.5, 1, f64(10), 0.5),
        (i64(400),),
        (np.uint8(200), np.uint8(200), np.True_, 2),
    )
    check(mixed, np.uint8([200]), f32([2]), 3, 1.5, gives=expected)


def test_a_local_takes_the_type_it_is_combined_with():
    @kernel
    def sums(u, f):
        whole, real, narrow, alone, mixed = 0, 0.0, 0, 0.0, 0.0
        for i in range(len(u)):
            whole += u[i]
            real += f[i]
            narrow += f[i]
            alone += 0.5
            mixed += u[i]
        either = 1
        if len(u) > 5:
            either = f[0]
        return whole, real, narrow, alone, mixed, either

    for n in (0, 3, 40):
        f32 = np.float32
        expected = np.int64(200 * n), f32(n), f32(n), n / 2, np.float64(200 * n), f32(1)
        check(sums, np.full(n, 200, np.uint8), np.ones(n, f32), gives=expected)


def test_subscript_arithmetic_is_wide():
    @kernel
    def look_up(table, k):
        return table[k[0] * k[1]], table[k[0] + k[0]], table[k[1] - k[0]]

    check(
        look_up, np.arange(30000), np.uint8([200, 130]), gives=tuple(np.int64([26000, 400, 29930]))
    )
    huge = np.uint64([2**64 - 1, 1])
    check_raises(look_up, np.arange(3), huge, error=IndexError)


def test_subscript_arithmetic_inside_calls_and_on_hashes():
    @kernel
    def look_up(table, k, h):
        inside = table[max(k[1] - k[0], 0)], table[k[0] + k[0] if k[1] else 0]
        return *inside, table[h % len(table)], table[h >> 60]

    expected = tuple(np.int64([0, 400, (2**64 - 2) % 1000, 15]))
    check(look_up, np.arange(1000), np.uint8([200, 130]), np.uint64(2**64 - 2), gives=expected)


def test_stores_truncate_and_saturate():
    @kernel
    def store(values, outputs):
        for out in outputs:
            for i in range(len(values)):
                out[i] = values[i]

    values = np.tile([np.nan, np.inf, -np.inf, 1e30, -1e30, 2.9, -2.9, -0.5], 5)
    for run in (store, store.interpret):
        outputs = tuple(np.ones(40, dtype) for dtype in (*INTEGERS, bool))
        run(values, outputs)
        for out in outputs[:-1]:
            low, high = np.iinfo(out.dtype).min, np.iinfo(out.dtype).max
            assert out.tolist() == [0, high, low, high, low, 2, max(low, -2), 0] * 5
        assert outputs[-1].all()


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_halves_round_once(dtype):
    @kernel
    def compute(a):
        out, total = output_tensor(a.shape, a.dtype), output_tensor((), a.dtype)
        for i in range(len(a)):
            out[i] = a[i] * a[i] / 3 + a[i]
        for _ in range(3000):
            total[()] += a[0]
        return out, total, a[0]

    a = np.linspace(1, 100, 37).astype(dtype)
    wide = a.astype(np.float32)
    expected = (wide * wide / 3 + wide).astype(dtype), np.array(3000, dtype), np.float32(1)
    check(compute, a, gives=expected)


def test_updates_that_are_not_reductions_round_at_each_store():
    @kernel
    def update(x, n):
        c = output_tensor(x.shape, x.dtype)
        for i in range(len(x)):
            c[i] += x[i] / 3
            c[i] += x[i] / 7
            for _ in range(n):
                c[i] = c[i] * 1.1 + x[i]
        return c

    x = np.linspace(1, 2, 37).astype(np.float16)
    wide = x.astype(np.float32)
    c = ((wide / 3).astype(np.float16) + wide / 7).astype(np.float16)
    for _ in range(9):
        c = (c.astype(np.float32) * 1.1 + wide).astype(np.float16)
    check(update, x, 9, gives=c)


def test_casts():
    @kernel
    def casts(x, n):
        return (
            (
                int(x),
                float(n),
                bool(n),
                int8(n),
                uint8(x),
                float32(n),
                np.int16(x),
                x.astype("int8"),
            ),
            (float16(x), bfloat16(x), x.dtype(n), x.item(), x.dtype == np.float32, float("inf")),
        )

    f32 = np.float32
    expected = (
        (300, 200.0, True, np.int8(-56), np.uint8(255), f32(200), np.int16(300), np.int8(127)),
        (f32(300.75), f32(300), f32(200), float(f32(300.7)), True, np.inf),
    )
    check(casts, f32(300.7), 200, gives=expected)


def test_division_by_zero():
    @kernel
    def divide(x, y):
        return x / y, x // y, x % y

    check_raises(divide, 1, 0, error=ZeroDivisionError)
    check(divide, 1.0, 0.0, gives=(np.inf, np.inf, np.nan))
    check(divide, -7.5, 2.0, gives=(-3.75, -4.0, 0.5))


def test_scalars_of_every_type_pass_through():
    @kernel
    def identity(*values):
        return values

    values = *(t.type(3) for t in (*INTEGERS, *FLOATS[2:])), np.True_, True, -(2**63), 0.1, None
    check(identity, *values, gives=values)
    halves = [t.type(1.5) for t in FLOATS[:2]]
    check(
        identity, *halves, 2**64 - 1, gives=(np.float32(1.5), np.float32(1.5), np.uint64(2**64 - 1))
    )
    same(identity(np.longlong(4)), (np.int64(4),))


def test_numpys_short_names_of_dtypes():
    check(kernel(lambda: output_tensor(2, "u2")), gives=np.zeros(2, np.uint16))


@pytest.mark.parametrize("seed", range(6))
def test_random_arithmetic_at_the_edges_of_dtypes(seed):
    formulas.compare(Random(seed), ["host"])
