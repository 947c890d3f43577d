"""Random exact arithmetic, on the values at the edges of every dtype."""

import ml_dtypes
import numpy as np
from guards import Guarded
from passes.programs import define, strided

import opsmith
from opsmith.ir.dtypes import DType

INTEGERS = [x.name for x in DType if x.is_integer and x.name != "uint64"]
LITERALS = "0 1 2 3 7 8 10 31 64 127 255 256 1000 65535 (-1) (-3) (-128) 2147483647 4294967296"
DIVISORS = "1 2 3 7 10 16 255 256 1000 65537 (-1) (-2) (-7)"

# In a form, N is a number, I an integer, X either, B a condition, D a divisor, T an integer type.
EITHER = """
X + X; X - X; X * X; -X; abs(X); min(X, X); max(X, X); X // D; X % D; X ** 2; X if B else X; sign(X)
where(B, X, X); clamp(X, X, X); floor(X); fmod(X, D); ceil_div(X, D); X * B
"""
FORMS = {
    "I": EITHER.replace("X", "I")
    + """; I & I; I | I; I ^ I; ~I; I << (I & 15); I >> (I & 63); I >> 8; I << I; I // (I | 1)
    I % (I | 1); T(I); T(N); T(B); int(N); bit_count(I); int64(uint64(I) // 10); T(uint64(N) >> 3)
    """,
    "N": EITHER.replace("X", "N")
    + """; I; I; I; N / (N + 0.5); N / D; N * 0.1; sqrt(N); ceil(N); trunc(N); rint(N); frac(N)
    float16(N); bfloat16(N); float32(N); float64(N); uint64(N); copysign(N, x[i]); N // (N + 0.5)
    N % (N + 0.5); N ** 0.5
    """,
    "B": "N < N; N <= N; I == I; N != N; I > I; B and B; B or B; not B; isnan(N); bool(N)",
}


def expression(random, kind, depth):
    if kind in "DT":
        return random.choice(DIVISORS.split() if kind == "D" else INTEGERS)
    if depth == 0 or random.random() < 0.1:
        literal = f"int8(k[i]) + {random.choice(LITERALS.split())}"
        integers = ["j[i]", "k[i]", "j[i]", "k[i]", "i", "n", f"({literal})"]
        leaves = {"I": integers, "N": ["x[i]", "y[i]", "x[i]", "j[i]"], "B": ["(x[i] > j[i])"]}
        return random.choice(leaves[kind])
    forms = [x.strip() for x in FORMS[kind].replace("\n", ";").split(";") if x.strip()]
    parts = (expression(random, x, depth - 1) if x.isupper() else x for x in random.choice(forms))
    return f"({''.join(parts)})"


def edges(random, dtype, count):
    if dtype.is_float:
        info = ml_dtypes.finfo(dtype.numpy)
        special = [0.0, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, 0.5, 1.5, 2.5]
        special += [2.0**n for n in (7, 8, 15, 16, 23, 31, 32, 63, 64)]
        cells = [random.choice([*special, *[random.uniform(0, 300)] * 9]) for _ in range(count)]
        with np.errstate(all="ignore"):
            return np.array([float(x) * random.choice([1, -1]) for x in cells]).astype(dtype.numpy)
    low, high = dtype.limits
    special = [low, low + 1, high, high - 1, high // 2, high // 2 + 1, 0, 1, 2, max(low, -1)]
    drawn = [random.randint(low, high) >> random.randrange(dtype.bits) for _ in range(10)]
    return np.array(random.choices(special + drawn, k=count), dtype.numpy)


def compare(random, targets):
    numbers = [x for x in DType if x is not DType.bool]
    results = [(random.choice(list(DType)), random.choice("IINNB")) for _ in range(3)]
    lines = ["def program(j, k, x, y, n):"]
    lines += [f"    r{n} = output_tensor(len(x), '{x.name}')" for n, (x, _) in enumerate(results)]
    lines += ["    for i in range(len(x)):"]
    lines += [
        f"        r{n}[i] = {expression(random, kind, random.choice([1, 2, 2, 3]))}"
        for n, (_, kind) in enumerate(results)
    ]
    source = "\n".join([*lines, "    return r0, r1, r2"])
    kernel = opsmith.Kernel(define(source), target=random.choice(targets))
    count = random.randint(20, 70)
    dtypes = [DType[x] for x in random.choices(INTEGERS, k=2)] + random.choices(numbers, k=2)
    arrays = [strided(random, edges(random, dtype, count)) for dtype in dtypes]
    arguments = [*map(Guarded(arrays, at_end=True), arrays), random.choice([3, -1, 300, 2**62])]
    try:
        for found, expected in zip(kernel(*arguments), kernel.interpret(*arguments), strict=True):
            for i, pair in enumerate(zip(found.tolist(), expected.tolist(), strict=True)):
                assert repr(pair[0]) == repr(pair[1]), (
                    pair,
                    i,
                    [x[i] for x in arrays],
                    found.dtype,
                )
    except Exception as error:
        error.add_note(f"{source}\n{dtypes}, n = {arguments[-1]}")
        raise
