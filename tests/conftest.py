import gc
import os
import subprocess
import sys
import tempfile
import textwrap

import pytest


def pytest_configure(config):
    """Keep the user's cache out of the tests, from collection on. xdist workers inherit it."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="opsmith-tests-")
        patch = pytest.MonkeyPatch()
        patch.setenv("OPSMITH_CACHE_DIR", folder.name)
        config.add_cleanup(folder.cleanup)
        config.add_cleanup(patch.undo)


def pytest_collection_finish():
    """Compiling makes many objects, and each full collection would visit all of the frameworks'."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture
def thread_settings():
    """The module that sets the thread count and the grain. Both are restored after the test."""
    from opsmith.runtime import threads

    before = threads.get_num_threads()
    yield threads
    threads.set_num_threads(before)
    threads.set_grain(threads.GRAIN)


@pytest.fixture(params=[1, 2, 7])
def thread_count(request, thread_settings):
    """Run a test on several numbers of threads, with even the smallest work shared out."""
    thread_settings.set_num_threads(request.param)
    thread_settings.set_grain(1)
    return request.param


@pytest.fixture
def run_python():
    """Run source in a new interpreter, which must succeed, and return what it printed."""

    def run(source, **environment):
        path = [os.path.dirname(__file__), os.environ.get("PYTHONPATH")]
        result = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(source)],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, path))} | environment,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run
