"""Kernels in other processes."""

import pickle

import numpy as np
import pytest

import opsmith
from opsmith.gradients import backward_of, pullback


def test_an_importable_kernel_goes_by_name():
    assert pickle.loads(pickle.dumps(opsmith.foreach.div)) is opsmith.foreach.div


def test_a_kernel_of_the_main_program_brings_its_source(run_python):
    source = """
        import math, pickle, numpy as np, opsmith
        TABLE = np.array([10, 20])
        def pick(n):
            return TABLE[n]
        @opsmith.kernel
        def inner(n, depth=(0,)):
            return inner(n, depth[1:]) + 1 if depth else pick(n)
        @opsmith.kernel
        def outer(n):
            return inner(n) + math.floor(2.5)
        assert outer(0) == 13
        print(pickle.dumps(outer).hex())
    """
    data = bytes.fromhex(run_python(source))
    copy = pickle.loads(data)
    assert copy(1) == 23
    assert pickle.loads(data) is copy
    passed_on = f"import pickle; print(pickle.loads({pickle.dumps(copy)!r}).interpret(0))"
    assert run_python(passed_on) == "13"
    with pytest.raises(IndexError, match="TABLE"):
        copy(2)


def test_an_attached_backward_kernel_comes_along():
    first = opsmith.kernel(lambda x: x[0])
    backward_of(first)(lambda x, cotangent: x)
    copy = pickle.loads(pickle.dumps(first))
    assert copy is not first
    assert pullback(copy, [np.full(1, 7.0)], [np.ones(())], [True])[0].tolist() == [7]
