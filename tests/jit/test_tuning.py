import numpy as np
import pytest

import opsmith
from opsmith.jit import tuning
from opsmith.passes import knobs


@pytest.fixture
def rivals_win(monkeypatch):
    """Whatever is tried is kept, so the result is as far from the usual as can be."""
    monkeypatch.setattr(tuning, "_SECONDS_PER_TRIAL", 0)
    monkeypatch.setattr(tuning, "_CLEAR_GAIN", np.inf)

    def knobs_of(function):
        """Each choice costs a compile, and only the last would be kept."""
        for knob in (found := knobs.knobs_of(function)):
            monkeypatch.setitem(vars(knob), "choices", (knob.choices[0], knob.choices[-1]))
        return found

    monkeypatch.setattr(tuning, "knobs_of", knobs_of)


def test_tuning_keeps_every_bit_and_every_argument(rivals_win, capsys):
    @opsmith.kernel
    def add_product(a, b, c):
        for i, j in grid(c.shape):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
        return c

    a, b, c = np.random.default_rng(0).standard_normal((3, 301, 301), np.float32)
    expected, original = add_product(a, b, c.copy()), c.copy()
    report = add_product.tune(a, b, c)
    assert report.settings["rows in a tile of a contraction"] == 480
    assert "[1/" in capsys.readouterr().err
    np.testing.assert_array_equal(c, original)
    np.testing.assert_array_equal(add_product(a, b, c), expected)


def test_the_winner_is_what_a_new_process_loads(rivals_win):
    def double(a):
        b = output_tensor(a.shape, a.dtype)
        for i in grid(a.shape):
            b[i] = 2 * a[i]
        return b

    def code(kernel):
        assert kernel(a).sum() == 200
        return kernel._variants[0][1]._compiled.code

    a, first = np.ones(100), opsmith.kernel(double)
    usual = code(first)
    first.tune(a)
    assert usual != code(first) == code(opsmith.kernel(double))


def test_an_error_leaves_the_arguments_as_they_were():
    @opsmith.kernel
    def overrun(a):
        for i in range(len(a) + 1):
            a[i] = 1

    with pytest.raises(IndexError):
        overrun.tune(a := np.zeros(3))
    assert not a.any()
