import sys

import numpy as np
import pytest
from runtime.bindings import SYMBOLS, word

from opsmith.runtime import limits, threads


@pytest.fixture
def unset(monkeypatch):
    """The thread count as it is in a new process."""
    monkeypatch.setattr(threads, "_thread_count", threads._Setting(threads._default_thread_count))
    monkeypatch.delenv("OPSMITH_NUM_THREADS", raising=False)


def test_native_code_sees_the_settings(thread_settings):
    threads.set_num_threads(np.int8(5))
    threads.set_grain(9)
    assert threads.get_num_threads() == word(SYMBOLS["opsmith_thread_count"]).value == 5
    assert word(SYMBOLS["opsmith_grain"]).value == 9


@pytest.mark.parametrize("n", [0, -1, 1025, 1 << 64])
def test_a_count_out_of_range_is_refused(n):
    with pytest.raises(ValueError, match=f"number of threads must be .* 1 to 1024, not {n}"):
        threads.set_num_threads(n)


@pytest.mark.parametrize("n", [2.0, "2", None, True, np.array([1, 2]), np.array(2.0)])
def test_a_count_of_another_type_is_refused(n):
    with pytest.raises(TypeError, match="number of threads must be an integer"):
        threads.set_num_threads(n)


@pytest.mark.parametrize(("text", "expected"), [("3", 3), (" 12\n", 12), ("", 1024)])
def test_the_environment_overrides_the_processors(unset, monkeypatch, text, expected):
    monkeypatch.setattr(limits, "processors", lambda: 2000)
    monkeypatch.setenv("OPSMITH_NUM_THREADS", text)
    assert threads.get_num_threads() == expected


@pytest.mark.parametrize("text", ["0", "-2", "1.5", "many", "4,2", "1025", "9" * 30])
def test_a_bad_environment_variable_is_named(unset, monkeypatch, text):
    monkeypatch.setenv("OPSMITH_NUM_THREADS", text)
    with pytest.raises(ValueError, match=f"OPSMITH_NUM_THREADS must be .* 1024, not '?{text}"):
        threads.get_num_threads()


def test_a_count_set_before_linking_overrides_a_bad_variable(run_python):
    source = """
        from opsmith.runtime import library, threads
        try:
            library.symbols()
        except ValueError as error:
            print(error)
        threads.set_num_threads(3)
        from runtime.bindings import SYMBOLS, word
        print(word(SYMBOLS["opsmith_thread_count"]).value)
    """
    assert run_python(source, OPSMITH_NUM_THREADS="all").splitlines() == [
        "OPSMITH_NUM_THREADS must be an integer from 1 to 1024, not 'all'",
        "3",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="sets the affinity")
def test_the_default_follows_the_affinity(run_python):
    source = """
        import os
        from opsmith.runtime import threads
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(threads.get_num_threads())
    """
    assert run_python(source, OPSMITH_NUM_THREADS="") == "1"
