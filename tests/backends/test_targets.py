"""Code for processors other than this one."""

import re

import numpy as np
import pytest

import opsmith
from opsmith.backends.llvm.target import host

X = np.random.default_rng(0).random((67, 131), np.float32)


@opsmith.kernel
def softmax(x):
    y = np.empty_like(x)
    for i in range(len(x)):
        total = 0.0
        for j in range(x.shape[1]):
            y[i, j] = exp(x[i, j]) if x[i, j] > 0.5 else 0
            total += y[i, j]
        for j in range(x.shape[1]):
            y[i, j] /= total
    return y


@pytest.mark.parametrize(
    ("target", "division"),
    [
        ("x86-64", r"\bdivps\s.*xmm"),
        ("avx2", r"vdivps\s.*ymm"),
        ("avx512", r"vdivps\s.*zmm"),
        ("aarch64", r"fdiv.*\.4s"),
    ],
)
def test_vectors_have_the_targets_width(target, division):
    assert re.search(division, softmax.assembly(X, target=target))


@pytest.mark.parametrize(("target", "register"), [("avx512", r"zmm\d"), ("aarch64", r"\.(16b|8h)")])
def test_narrow_types_and_compaction_compile(target, register):
    rgba = np.zeros((1031, 4), np.uint8)
    for operator, *arguments in [
        (opsmith.premultiply_alpha, rgba[:, :3], rgba[:, 3]),
        (opsmith.nonzero, X[0] > 0.5),
        (opsmith.foreach.div, [X.astype(np.float16)], 3),
    ]:
        assert re.search(register, operator.assembly(*arguments, target=target)), operator


@pytest.mark.skipif(not host().is_x86, reason="needs an x86-64 processor")
def test_baseline_x86_64_runs(thread_count):
    terms = np.where(X > 0.5, np.exp(X, dtype=float), 0)
    found = opsmith.Kernel(softmax, target="x86-64")(X)
    np.testing.assert_allclose(found, terms / terms.sum(1, keepdims=True), rtol=1e-6)


def test_an_unknown_target():
    with pytest.raises(ValueError, match=r"unknown target 'z80'.*aarch64"):
        softmax.assembly(X, target="z80")


@pytest.mark.parametrize("target", ["x86-64", "avx2", "aarch64"])
def test_a_table_and_a_tensor_are_gathered_in_one_kernel(target):
    @opsmith.kernel
    def powers(x, out):
        for i in range(len(x)):
            out[i] = x[i] ** out[i]

    x = np.ones(900, np.float32)
    assert "opsmith" in powers.assembly(x[::9], x[:100].copy(), target=target)
