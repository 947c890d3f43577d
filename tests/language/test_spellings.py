"""Python's, math's and NumPy's functions give in a kernel what they give outside one."""

import math
import operator

import numpy as np
import pytest
from language.agreement import check, check_like_python, same

from opsmith import kernel
from opsmith import language as ol
from opsmith.language.spellings import meaning


@kernel
def each(functions, arguments):
    return tuple(f(*arguments) for f in functions)


def spelled(module, arity):
    def takes(f):
        try:
            f(*[0.5, 0.25][:arity])
        except TypeError:
            return getattr(f, "nin", 0) == arity
        except ValueError:
            pass
        return getattr(f, "nin", arity) == arity

    found = {f for f in vars(module).values() if meaning(f)}
    wanted = (f for f in found if module is not np or isinstance(f, np.ufunc))
    with np.errstate(all="ignore"):
        return sorted(filter(takes, wanted), key=lambda f: f.__name__)


def compare(functions, *calls, rtol):
    """Compare those functions that take such arguments outside a kernel."""

    def outside(f, arguments):
        try:
            with np.errstate(all="ignore"):
                return f(*arguments)
        except (TypeError, ValueError, OverflowError):
            return None

    functions = tuple(f for f in functions if outside(f, calls[0]) is not None)
    assert len(functions) > 3
    for arguments in calls:
        for run in (each, each.interpret):
            for f, found in zip(functions, run(functions, arguments), strict=True):
                if (expected := outside(f, arguments)) is not None:
                    try:
                        same(found, expected, rtol)
                    except AssertionError as error:
                        raise AssertionError(f"{f.__name__}{arguments}") from error


REALS = 0.5, -2.5, 3.0, 0.0, -0.0, math.inf, -math.inf, math.nan


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_numpy_on_floats(dtype, rtol):
    values = [dtype(x) for x in REALS]
    compare(spelled(np, 1), *((x,) for x in values), rtol=rtol)
    # NumPy takes x ** 0.5 for sqrt(x) in some versions only, which differs from C at -inf.
    pairs = [(x, y) for x in values for y in values if (x, y) != (-math.inf, 0.5)]
    compare(spelled(np, 2), *pairs, rtol=rtol)


def test_numpy_on_integers():
    # Before 2.1, NumPy rounds integers to floats.
    unary = [f for f in spelled(np, 1) if f not in (np.floor, np.ceil, np.trunc, np.rint)]
    compare(unary, *((np.int32(x),) for x in (1, -7, 20)), rtol=1e-14)
    pairs = [(np.int32(x), np.int32(y)) for x in (7, -7, 0) for y in (2, 7)]
    compare(spelled(np, 2), *pairs, rtol=1e-14)


def test_math_and_operator():
    unary = [f for f in spelled(math, 1) if f is not math.hypot]
    compare([*unary, math.acosh], (0.5,), (-2.5,), (3.0,), rtol=1e-14)
    compare(spelled(math, 2), (0.5, 3.0), (-2.5, 2.0), (7.0, -2.0), rtol=1e-14)
    compare(spelled(operator, 2), (7, 2), (-7, 3), rtol=0)


def test_builtins():
    @kernel
    def python(n, x):
        return (
            (abs(n), min(n, 3), max(n, 3, -n), max((x, 0.5)), pow(n, 2), divmod(n, 4), round(x, 1)),
            (round(n, 1), sum((n, 1), 2), math.prod((n, 3)), tuple(sorted((3, 1, 2))), len("ab")),
            (
                isinstance(n, int),
                isinstance(x, int),
                isinstance((n,), tuple),
                tuple(reversed((n, x))),
            ),
        )

    check_like_python(python, (-7, 2.26), (5, -0.74), (2**31 - 1, 0.0))


def test_numpy_functions_that_are_not_ufuncs():
    @kernel
    def numpy(a):
        out, wide = np.zeros_like(a), np.zeros((2, a.size))
        for i in np.ndindex(a.shape):
            out[i] = np.where(a[i] > 0, np.clip(a[i], 1, 2), np.round(a[i], 1))
        mixed = np.zeros(np.prod(a.shape), np.result_type(a, np.int32))
        limits = np.finfo(a.dtype).max, np.finfo(np.float32).eps, np.iinfo(np.int8).min
        limits += np.issubdtype(a.dtype, np.floating), np.issubdtype(a.dtype, np.float64)
        return out, wide, mixed, limits, np.dtype("int16").itemsize, a.itemsize, a.ndim

    a = np.float32([[0.5, 1.5, 9], [-0.26, -1, 0]])
    check(numpy, a, gives=numpy.function(a), rtol=1e-7)


def test_intrinsics_with_no_other_spelling():
    @kernel
    def own(x, n):
        return (
            (ol.rsqrt(x), ol.sigmoid(x), ol.frac(-x), ol.lerp(1, 3, x), ol.reciprocal(n), round(x)),
            (ol.ceil_div(n, 2), ol.ceil_div(-n, 2), ol.clamp(n, max=4), ol.neg(n), ol.floor(n)),
            (ol.cast(x, "int8"), ol.log(8, 2), ol.fmod(-n, 4), ol.sign(-n)),
        )

    reals = 2.5**-0.5, 1 / (1 + math.exp(-2.5)), -0.5, 6.0, 1 / 7, 2.0
    check(own, 2.5, 7, gives=(reals, (4, -3, 4, -7, 7), (np.int8(2), 3.0, -3, -1)), rtol=1e-15)
