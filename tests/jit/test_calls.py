"""Calling a kernel: binding, what compiles, and the native path."""

import array
import copy
import gc
import pickle
import sys
import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from integrations.kernels import runs_natively
from language.agreement import check, same

from opsmith import Kernel, kernel
from opsmith.language import Constant, allocate, grid, output_tensor


@kernel
def affine(a, /, scale=2, *, shift=0.5):
    out = output_tensor(a.shape, a.dtype)
    for i in grid(a.shape):
        out[i] = a[i] * scale + shift
    return out


def test_keywords_and_defaults():
    a = np.arange(5.0)
    for arguments, keywords in [((), {}), ((3,), {}), ((), {"shift": 1, "scale": np.int8(4)})] * 2:
        expected = affine.function.__defaults__[0] if not arguments else arguments[0]
        expected = a * keywords.get("scale", expected) + keywords.get("shift", 0.5)
        check(affine, a, *arguments, **keywords, gives=expected)
    assert runs_natively(lambda: affine(a, shift=1.0, scale=3))
    same(affine(a, **{"".join(["sca", "le"]): 3}), a * 3 + 0.5)
    for arguments, keywords in [((), {}), ((a, 1, 2), {}), ((), {"a": a}), ((a, 1), {"scale": 1})]:
        with pytest.raises(TypeError, match=r"affine\(\)"):
            affine(*arguments, **keywords)
    with pytest.raises(TypeError, match="shfit"):
        affine(a, shfit=1.0)


def test_constants_take_the_native_path():
    @kernel
    def kept(a, axes: Constant = (0, -1), *, keep: Constant = False, mode="sum", dtype=None):
        axes = axes if isinstance(axes, tuple) else (axes,)
        axes = tuple(axis % a.ndim for axis in axes)
        shape = [1 if d in axes else n for d, n in enumerate(a.shape) if keep or d not in axes]
        return output_tensor(shape, dtype or a.dtype)

    a, int8 = np.ones((2, 3, 4)), np.dtype("int8")
    for keywords, shape in [
        ({}, (3,)),
        ({"axes": 1}, (2, 4)),
        ({"axes": (), "keep": True}, a.shape),
    ]:
        check(kept, a, **keywords, gives=np.zeros(shape))
        assert runs_natively(lambda keywords=keywords: kept(a, **keywords))
    check(kept, a, [np.int64(1), 2], keep=True, dtype=int8, gives=np.zeros((2, 1, 1), int8))
    assert runs_natively(lambda: kept(a, [a.ndim - 2, 2], keep=True, mode="sum", dtype=int8))


def test_a_list_of_arrays_is_a_tuple():
    @kernel
    def lengths(first, second):
        return isinstance(first, tuple), len(first), len(second)

    a = np.ones(3)
    for _ in range(2):
        assert lengths([a, a], [a]) == (True, 2, 1)
        assert lengths((1, 2), [a]) == (True, 2, 1)
        assert lengths([1, 2], [a]) == (False, 2, 1)
    assert runs_natively(lambda: lengths([a, a], [a]))


def test_constants_are_told_apart_by_type_and_sign():
    @kernel
    def identity(x: Constant):
        return x

    for value in (1, 1.0, True, 0.0, -0.0, (1,), ((1,),), -1) * 2:
        assert repr(identity(value)) == repr(value)


def test_a_new_shape_compiles_nothing():
    fresh = kernel(affine)
    fresh(np.ones((20, 30)))
    for shape in [(21, 33), (100, 17), (3, 1000), (500, 500), (1, 40), (0, 40)]:
        same(fresh(np.ones(shape)), np.full(shape, 2.5))
    assert len(fresh._variants) == 1


class Wrapped:
    def __init__(self, data):
        self.data = data

    def __array__(self, dtype=None, copy=None):
        return self.data

    def __array_wrap__(self, data, *_):
        return Wrapped(data)


def test_other_kinds_of_array():
    expected = np.array([2.5, 4.5])
    check(affine, [1.0, 2.0], gives=expected)
    check(affine, memoryview(array.array("d", [1, 2])), gives=expected)
    same(affine(Wrapped(np.array([1.0, 2.0]))).data, expected)

    @kernel
    def clear(a):
        a[0] = 0
        return a

    for given in (Wrapped(np.ones(1)), np.ones(1).view(np.recarray), bytearray(b"a")):
        assert clear(given) is given
        assert np.asarray(given)[0] == 0
    with pytest.raises(ValueError, match="read-only"):
        clear([1.0])


@pytest.mark.parametrize(
    ("argument", "error", "says"),
    [
        (np.ones(2, complex), TypeError, "a has dtype complex128"),
        (np.array(["x"]), TypeError, "a has dtype <U1"),
        (np.ma.ones(2), TypeError, "masked"),
        ({}, TypeError, "a is a dict"),
        (2**64, OverflowError, "64 bits"),
        (tuple(range(2000)), ValueError, "too many values"),
        (np.broadcast_to(np.int8(0), 2**50), ValueError, "longer than the limit"),
    ],
    ids=range(7),
)
def test_bad_arguments(argument, error, says):
    for run in (affine, affine.interpret):
        with pytest.raises(error, match=says):
            run(argument)


def test_a_kernel_is_like_a_function():
    assert isinstance(affine, Kernel)
    assert (affine.__name__, repr(affine)) == ("affine", "<kernel affine>")
    assert copy.deepcopy(affine) is affine
    assert b"affine" in pickle.dumps(affine)
    fresh = kernel(affine)
    fresh(np.ones(1))
    reference = weakref.ref(fresh)
    del fresh
    gc.collect()
    assert reference() is None


def test_a_long_call_lets_other_threads_run():
    @kernel
    def wait(flags, work):
        flags[0] = 1
        x = 1
        for _ in range(work):
            x = (x * x + 1) % 1000003
        flags[0] = x * 0 + 2
        return x

    flags, seen = np.zeros(1, int), set()
    wait(flags, 1)
    for _ in range(50):
        (worker := threading.Thread(target=wait, args=(flags, 5_000_000))).start()
        while worker.is_alive():
            seen.add(int(flags[0]))
        if 1 in seen:
            break
    assert 1 in seen


def test_nothing_leaks():
    table = np.ones(3)

    @kernel
    def work(a, pair, k, mode="x"):
        scratch, out = allocate(len(a) * 100, a.dtype), output_tensor(len(a) * 100, a.dtype)
        for i in range(len(scratch)):
            scratch[i] = a[i % len(a)]
        out[0] = scratch[k] + table[0]
        assert k != 1, f"{k}"
        return out, (a, out, pair[1], k * 1000.5, k > 0, None, a[0]), table

    a = np.ones(50)
    pair = a, 123456

    def calls():
        for _ in range(300):
            work(a, pair, 0)
            work(a, k=0, pair=[a, 1])
            for arguments in ((a, pair, 1), (a, pair, 10**6), (a, pair)):
                with pytest.raises((AssertionError, IndexError, TypeError)):
                    work(*arguments)
        gc.collect()
        # CPython's bounded cache of attribute look-ups keeps names alive.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        watched = a, pair, table, a.dtype, work, work._variants, IndexError
        return [sys.getrefcount(x) for x in watched], tracemalloc.get_traced_memory()[0]

    calls()
    tracemalloc.start()
    try:
        (counts, memory), (later_counts, later_memory) = calls(), calls()
    finally:
        tracemalloc.stop()
    assert later_counts == counts
    assert later_memory - memory < 4000
