import ctypes
import functools
import re
from math import inf, nan

import mpmath
import numpy as np
import pytest

from opsmith.backends.llvm import machine, target
from opsmith.backends.llvm.builder import Module
from opsmith.backends.maths import FUNCTIONS
from opsmith.ir.dtypes import F32, F64, I64

BINARY = {"pow", "atan2", "hypot", "fmod"}
FORMULAS = {
    "pow": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "atan2": np.arctan2,
    **{f"a{f}": getattr(np, f"arc{f}") for f in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
}
# What NumPy lacks: mpmath's version, and the results for 0, -0, inf, -inf and NaN.
FROM_MPMATH = {
    "erf": (mpmath.erf, [0.0, -0.0, 1, -1, nan]),
    "erfc": (lambda x: mpmath.erfc(min(max(x, -30), 30)), [1, 1, 0, 2, nan]),
    "gamma": (lambda x: mpmath.gamma(min(x, 200)), [inf, -inf, inf, nan, nan]),
    "lgamma": (lambda x: mpmath.loggamma(x).real, [inf, inf, inf, inf, nan]),
}
NEEDS = {"avx2": "avx2", "x86-64": "sse2"}
AT_POLES = {"gamma": nan, "lgamma": inf}
# Arguments near which an error peaks or a method changes, and the zeros of lgamma.
HARD = [0.5, 0.745, 0.839, 1, 2, -27.332909, 777.544189, 2**17, -31.999983, 32, 171.6]
HARD += [-2.4570247382208006, -2.7476826467274127, -3.14358088834998, -3.955294284858598]

every_function = pytest.mark.parametrize("name", FUNCTIONS)
every_dtype = pytest.mark.parametrize("dtype", [F32, F64], ids=str)


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def loop(name, dtype, lanes, target_name):
    module = Module(target.named(target_name))
    with module.function("loop", [I64] * 4) as b:
        size, result, *arguments = b.args[: 4 if name in BINARY else 3]
        with b.range(0, size, lanes * dtype.size) as i:
            b.store(result, i, FUNCTIONS[name](*(b.load(a, i, dtype, lanes) for a in arguments)))
    return module


@functools.cache
def compiled(name, dtype, lanes, target_name):
    if target_name != "host" and not target.host().has(NEEDS[target_name]):
        pytest.skip(f"this processor cannot run {target_name} code")
    code = machine.object_code(loop(name, dtype, lanes, target_name))
    return machine.Library(code, ["loop"], {})


def evaluate(name, dtype, arguments, lanes=16, target_name="host"):
    count = len(arguments[0])
    padded = [np.resize(np.asarray(a, dtype.numpy), count + -count % lanes) for a in arguments]
    result = np.empty_like(padded[0])
    address = compiled(name, dtype, lanes, target_name)["loop"]
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(address)
    function(result.nbytes, result.ctypes.data, padded[0].ctypes.data, padded[-1].ctypes.data)
    return result[:count]


def edges(dtype):
    info = np.finfo(dtype.numpy)
    whole = 2.0**info.nmant
    sizes = [0, inf, nan, 0.5, 1, 1.5, 2, 3, 1 - info.epsneg, 1 + info.eps, whole - 0.5, whole + 1]
    sizes = np.array([*sizes, info.max, info.tiny, info.smallest_subnormal], dtype.numpy)
    return np.concatenate([sizes, -sizes])


def samples(dtype, count, rng):
    info = np.finfo(dtype.numpy)

    def signed_powers(low, high):
        return rng.choice([-1, 1], count) * 2 ** rng.uniform(low, high, count)

    families = [
        rng.integers(0, 2**dtype.bits, count, f"u{dtype.size}").view(dtype.numpy),
        *(rng.uniform(-limit, limit, count) for limit in (1, 2, 6, 40, 120, 800)),
        signed_powers(-60, 60),
        signed_powers(info.minexp - info.nmant, info.minexp + 2),
        signed_powers(info.maxexp - 4, info.maxexp),
        rng.choice([-1, 1], count) + signed_powers(-info.nmant, 0),
        rng.integers(-180, 180, count) + signed_powers(-info.nmant, 0),
        np.rint(signed_powers(0, info.nmant)) * np.arccos(np.longdouble(0)),
        rng.choice(HARD, count) * (1 + signed_powers(-info.nmant, -4)),
        np.array(HARD),
        # The float64 nearest to a multiple of pi / 2.
        np.array([6381956970095103 * 2.0**797]),
    ]
    return np.concatenate([family.astype(dtype.numpy) for family in families])


@functools.cache
def arguments_of(name, dtype):
    rng, special = np.random.default_rng(0), edges(dtype)
    x = samples(dtype, 60 if name in FROM_MPMATH else 1500, rng)
    if name not in BINARY:
        return (np.concatenate([special, x]),)
    # These exponents keep powers in range, where an error in the logarithm counts the most.
    scaled = rng.uniform(-1.2, 1.05, len(x)) * np.finfo(dtype.numpy).maxexp / np.log2(abs(x))
    firsts = np.repeat(special, len(special)), x, abs(x), x
    seconds = np.tile(special, len(special)), rng.permutation(x), scaled, np.rint(scaled)
    return np.concatenate(firsts), np.concatenate(seconds).astype(dtype.numpy)


def by_mpmath(name, x):
    function, limits = FROM_MPMATH[name]
    if x == 0 or not np.isfinite(x):
        return limits[["0.0", "-0.0", "inf", "-inf", "nan"].index(str(x))]
    if name in AT_POLES and x < 0 and x.is_integer():
        return AT_POLES[name]
    with mpmath.workprec(140):
        mantissa, exponent = mpmath.frexp(function(x))
        high = float(mantissa)
        return np.ldexp(np.longdouble(high) + float(mantissa - high), max(exponent, -2000))


@functools.cache
def exact(name, dtype):
    wide = np.float64 if dtype is F32 else np.longdouble
    if np.finfo(wide).bits == dtype.bits:
        pytest.skip("long double is no wider than float64")
    arguments = arguments_of(name, dtype)
    if name in FROM_MPMATH:
        return np.array([by_mpmath(name, x) for x in arguments[0].tolist()], wide)
    # Long double comes from the C library, whose special values are those of Annex F.
    function = FORMULAS.get(name) or getattr(np, name)
    return function(*((a * 1).astype(np.longdouble) for a in arguments))


def errors_in_ulp(found, true):
    """Infinite where a NaN, an infinity or the sign of a zero is wrong."""
    info, rounded = np.finfo(found.dtype), true.astype(found.dtype)
    binade = np.frexp(np.maximum(abs(true), info.tiny))[1] - 1
    errors = np.ldexp(abs(found - true), info.nmant - binade)
    errors[~np.isfinite(errors) | np.isinf(rounded) | (true == 0)] = inf
    errors[(found == rounded) | (np.isnan(found) & np.isnan(true))] = 0
    errors[(np.signbit(found) != np.signbit(true)) & ~np.isnan(true)] = inf
    return errors


@pytest.mark.parametrize(("target_name", "lanes"), [("host", 16), ("avx2", 8), ("x86-64", 2)])
@every_dtype
@every_function
def test_accuracy_and_special_values(name, dtype, target_name, lanes):
    arguments = arguments_of(name, dtype)
    found = evaluate(name, dtype, arguments, lanes, target_name)
    errors = errors_in_ulp(found, exact(name, dtype))
    worst = errors.argmax()
    assert errors[worst] <= (0 if name == "fmod" else 2), [a[worst] for a in (*arguments, found)]
    limits = np.any([(a == 0) | np.isinf(a) for a in arguments], axis=0)
    assert_same_bits(found[limits], exact(name, dtype)[limits].astype(found.dtype))


def assert_same_bits(first, second):
    canonical = (np.where(np.isnan(x), nan, x).view(f"u{x.itemsize}") for x in (first, second))
    np.testing.assert_array_equal(*canonical)


@every_dtype
@every_function
def test_a_lane_is_independent_of_its_neighbours(name, dtype):
    arguments = arguments_of(name, dtype)
    order = np.random.default_rng(1).permutation(len(arguments[0]))
    together = evaluate(name, dtype, [a[order] for a in arguments])
    assert_same_bits(together, evaluate(name, dtype, arguments, lanes=1)[order])


@pytest.mark.parametrize("lanes", [2, 4, 8, 32, 64])
@every_dtype
@pytest.mark.parametrize("name", ["pow", "sin"])
def test_every_lane_count_gives_the_same_bits(name, dtype, lanes):
    arguments = arguments_of(name, dtype)
    assert_same_bits(evaluate(name, dtype, arguments, lanes), evaluate(name, dtype, arguments))


@pytest.mark.parametrize("target_name", ["x86-64", "aarch64"])
@every_function
def test_nothing_but_fmod_calls_the_c_library(name, target_name):
    for dtype, lanes in (F32, 4), (F64, 1):
        code = machine.assembly(loop(name, dtype, lanes, target_name))
        callees = re.findall(r"^\s+(?:callq?|jmp|bl?)\s+\*?_?([a-z%]\w*)", code, re.MULTILINE)
        assert {callee for callee in callees if not callee.startswith("opsmith")} <= {"fmod"}


@every_dtype
def test_results_that_a_float_can_hold_are_exact(dtype):
    n = np.arange(1, 11)
    bases, exponents = (grid.ravel() for grid in np.meshgrid(np.arange(-255, 256), range(4)))
    for name, arguments, expected in [
        ("pow", [bases, exponents], bases**exponents),
        ("pow", [np.full(10, 10), n], 10**n),
        ("cbrt", [bases**3], bases),
        ("exp", [[0]], [1]),
        ("cos", [[0]], [1]),
        ("exp2", [-n], 0.5**n),
        ("log2", [2**n], n),
        ("log10", [10**n], n),
        ("gamma", [n + 1], n.cumprod()),
    ]:
        np.testing.assert_array_equal(evaluate(name, dtype, arguments), expected, name)


@every_dtype
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf", "sigmoid"])
def test_bounded_functions_stay_within_one(name, dtype):
    peaks = np.arange(1 << 16) * np.pi / 2
    x = np.concatenate([peaks, np.linspace(0, 40, 1 << 16)])
    assert abs(evaluate(name, dtype, [x])).max() == 1
