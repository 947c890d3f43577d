import os
import tempfile

import pytest


def pytest_configure(config):
    """Keep the user's cache out of the tests, from collection on. xdist workers inherit it."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="opsmith-tests-")
        patch = pytest.MonkeyPatch()
        patch.setenv("OPSMITH_CACHE_DIR", folder.name)
        config.add_cleanup(folder.cleanup)
        config.add_cleanup(patch.undo)
