"""Fit the polynomials of `opsmith.backends.maths`, and rewrite its `coefficients.py`.

Run it without arguments. It prints the largest weighted error of each fit, in units of 2**-24 for
float32 and 2**-53 for float64: about what the fit adds to the function's error in ULP.
"""

import itertools
from pathlib import Path

import mpmath as mp

mp.mp.prec = 320
OUTPUT = Path(__file__).parents[1] / "src/opsmith/backends/maths/coefficients.py"
PRECISION = {"F32": 24, "F64": 53}
GRID = 400
LN2, PI = +mp.ln2, +mp.pi


def minimax(xs, ys, weights, terms):
    """The polynomial with the least weighted error on the points, by Remez's exchange."""
    # A symmetric start would miss the error of an even or odd function.
    reference = [(3 * i + 1) * len(xs) // (3 * terms + 3) for i in range(terms + 1)]
    for _ in range(30):
        rows = [
            [*(xs[i] ** k for k in range(terms)), (-1) ** row / weights[i]]
            for row, i in enumerate(reference)
        ]
        *found, level = mp.lu_solve(rows, [ys[i] for i in reference])
        errors = [(horner(found, x) - y) * w for x, y, w in zip(xs, ys, weights, strict=True)]
        if max(map(abs, errors)) < 1.01 * abs(level):
            return found
        large = (i for i, error in enumerate(errors) if abs(error) > 0.999 * abs(level))
        runs = itertools.groupby(large, key=lambda i: errors[i] > 0)
        reference = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
        while len(reference) > terms + 1:
            reference.pop(0 if abs(errors[reference[0]]) < abs(errors[reference[-1]]) else -1)
    raise ArithmeticError("the exchange did not converge")


def horner(coefficients, x):
    total = 0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def parts(number, bits, count):
    """`count` floats that add up to the number."""
    with mp.workprec(bits):
        head = +number
    return [head, *parts(number - head, bits, count - 1)] if count > 1 else [head]


def fit(bits, terms, low, high, function, weight, doubled=0):
    """Coefficients from the constant up. Each of the first `doubled` takes two floats.

    They are rounded one at a time, so that those still free make up for the rounding.
    """
    xs = [low + (high - low) * mp.sin(PI * (i + 0.5) / GRID / 2) ** 2 for i in range(GRID)]
    ys, weights = [function(x) for x in xs], [abs(weight(x)) for x in xs]
    found, floats = minimax(xs, ys, weights, terms), []
    squares = [w * w for w in weights]
    moments = [mp.fdot(squares, [x**k for x in xs]) for k in range(2 * terms)]
    for k in range(terms):
        rounded = parts(found[k], bits, 2 if k < doubled else 1)
        lost, found[k] = found[k] - sum(rounded), sum(rounded)
        floats += rounded
        if free := range(k + 1, terms):
            # The least squares fit of x**k by the higher powers.
            gram = [[moments[i + j] for j in free] for i in free]
            for i, share in zip(
                free, mp.lu_solve(gram, [moments[i + k] for i in free]), strict=True
            ):
                found[i] += lost * share
    errors = ((horner(found, x) - y) * w for x, y, w in zip(xs, ys, weights, strict=True))
    return floats, max(map(abs, errors)) * 2**bits


def per_ulp(y):
    """The weight that turns an error in y into ULP."""
    return mp.ldexp(1, -mp.frexp(y)[1])


def odd(function, limit):
    """P in `function(x) = x + x**3 * P(x**2)`, for x up to the limit."""
    return (
        0,
        limit**2,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z**1.5 / function(mp.sqrt(z)),
    )


def exponential(base):
    """P in `base**r = 1 + r * P(r)`, for results between sqrt(1/2) and sqrt(2)."""
    limit = 0.5001 * LN2 / mp.log(base)
    return -limit, limit, lambda r: (base**r - 1) / r, lambda r: r * per_ulp(base**r)


def erf_tail(limit):
    """P in `erf(1 + t) = 1 - P(t)**4`. The weight's floor makes erf round to 1 at the limit."""
    floor = 20 * mp.erfc(limit) ** 0.75
    return (
        0,
        limit - 1,
        lambda t: mp.erfc(1 + t) ** 0.25,
        lambda t: max(4 * mp.erfc(1 + t) ** 0.75, floor),
    )


def erfc_tail(limit):
    """P in `erfc(x) = exp(P(t) - x**2) / (1 + 2 * x)`, where t = (x - 3) / (x + 3)."""

    def exponent(t):
        x = 3 * (1 + t) / (1 - t)
        return mp.log(mp.erfc(x) * (1 + 2 * x)) + x**2

    return -2.5 / 3.5, (limit - 3) / (limit + 3), exponent, lambda t: 1


def stirling(z):
    """P in `lgamma(x) = (x - 1/2) * log(x) - x + log(2 * pi) / 2 + P(1 / x**2) / x`."""
    x = 1 / mp.sqrt(z)
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * PI) / 2) * x


# expm1(r) = r + r**2 * P(r)
EXPM1 = -0.347, 0.347, lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.expm1(r)
# log1p(f) = f + f**2 * P(f). Near 1/2, a result has had log(2) taken from it.
LOG = (
    -0.25,
    0.5,
    lambda f: (mp.log1p(f) - f) / f**2,
    lambda f: f**2 / min(abs(mp.log1p(f)), LN2 - mp.log1p(f)),
)
# log1p(r) = r - r**2 / 2 + r**3 * P(r). A power multiplies the error by up to 745 / r,
# or 104 / r in float32, whose printed error is thus too large.
LOG_PAIR = (
    -0.0235,
    0.0235,
    lambda r: (mp.log1p(r) - r + r**2 / 2) / r**3,
    lambda r: 745 * r**2,
)
# erf(x) = x + x * P(x**2)
ERF = (
    0,
    1,
    lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
    lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
)
# 1 / gamma(1 + t) = 1 + t * P(t), to twice the precision.
RECIPROCAL_GAMMA = -0.5, 0.5, lambda t: (mp.rgamma(1 + t) - 1) / t, lambda t: t * 2**53

# For each format, the number of terms and the problem.
POLYNOMIALS = {
    "EXP": {"F32": (5, *exponential(mp.e)), "F64": (11, *exponential(mp.e))},
    "EXP2": {"F32": (5, *exponential(2)), "F64": (11, *exponential(2))},
    "EXPM1": {"F32": (5, *EXPM1), "F64": (10, *EXPM1)},
    "LOG": {"F32": (8, *LOG), "F64": (20, *LOG)},
    "LOG_FINE": {"F32": (10, *LOG), "F64": (21, *LOG)},
    "LOG_PAIR": {"F32": (3, *LOG_PAIR), "F64": (8, *LOG_PAIR)},
    "SIN": {"F32": (4, *odd(mp.sin, 1.58)), "F64": (8, *odd(mp.sin, 1.572))},
    "TAN": {"F32": (7, *odd(mp.tan, 0.795)), "F64": (15, *odd(mp.tan, 0.786))},
    "ASIN": {"F32": (5, *odd(mp.asin, 0.5)), "F64": (12, *odd(mp.asin, 0.5))},
    "ATAN": {"F32": (9, *odd(mp.atan, 1)), "F64": (20, *odd(mp.atan, 1))},
    "TANH": {"F32": (5, *odd(mp.tanh, 0.75)), "F64": (12, *odd(mp.tanh, 0.75))},
    "ERF": {"F32": (7, *ERF), "F64": (12, *ERF)},
    "ERF_TAIL": {"F32": (9, *erf_tail(4)), "F64": (21, *erf_tail(6))},
    "ERFC_TAIL": {"F32": (12, *erfc_tail(10.5)), "F64": (29, *erfc_tail(27.5))},
    "STIRLING": {"F64": (3, 0, 1 / 32**2, stirling, lambda z: mp.sqrt(z) / 32)},
    "RECIPROCAL_GAMMA": {"F64": (28, *RECIPROCAL_GAMMA, 18)},
}
# Each constant, and the number of floats that add up to it.
CONSTANTS = {
    "PI": (PI, 3),
    "LN2": (LN2, 2),
    "LOG2_E": (1 / LN2, 2),
    "LOG10_E": (1 / mp.ln10, 2),
    "LOG10_2": (LN2 / mp.ln10, 2),
    "THIRD": (mp.mpf(1) / 3, 2),
}
INVERSE_PI_BITS = 1216


def short_parts(number, bits):
    """Two floats that add up to the number. The first is a multiple of a fixed power of two.

    Sums of such multiples are exact as far as the logarithm of the least float.
    """
    unit = mp.ldexp(1, {24: 7, 53: 10}[bits] - bits)
    head = mp.nint(number / unit) * unit
    return [head, *parts(number - head, bits, 1)]


def log_steps(bits):
    """-log(k / 32) for k from 16 to 47, each as two floats, in the order of k % 32."""
    order = sorted(range(16, 48), key=lambda k: k % 32)
    return [part for k in order for part in short_parts(mp.log(mp.mpf(32) / k), bits)]


def table(name, rows):
    lines = [f"{name} = {{"]
    for dtype, floats in rows.items():
        lines += [f"    {dtype}: (", *(f"        {float(c)!r}," for c in floats), "    ),"]
    return [*lines, "}"]


def main():
    lines = [
        '"""Written by tools/fit_coefficients.py, which says what each table approximates."""',
        "",
        "from opsmith.ir.dtypes import F32, F64",
        "",
    ]
    for name, (number, count) in CONSTANTS.items():
        lines += table(name, {d: parts(number, bits, count) for d, bits in PRECISION.items()})
    lines += table("LN2_SHORT", {d: short_parts(LN2, bits) for d, bits in PRECISION.items()})
    lines += table("LOG_STEPS", {d: log_steps(bits) for d, bits in PRECISION.items()})
    for name, problems in POLYNOMIALS.items():
        fits = {dtype: fit(PRECISION[dtype], *problem) for dtype, problem in problems.items()}
        print(name, *(f"{dtype} {float(error):.3f}" for dtype, (_, error) in fits.items()))
        lines += table(name, {dtype: floats for dtype, (floats, _) in fits.items()})
    with mp.workprec(INVERSE_PI_BITS + 64):
        digits = int(2**INVERSE_PI_BITS / mp.pi).to_bytes(INVERSE_PI_BITS // 8, "little").hex()
    lines += ["# The fraction 1 / pi, least significant byte first.", "INVERSE_PI = bytes.fromhex("]
    lines += [f'    "{digits[i : i + 76]}"' for i in range(0, len(digits), 76)]
    OUTPUT.write_text("\n".join([*lines, ")", ""]))


if __name__ == "__main__":
    main()
