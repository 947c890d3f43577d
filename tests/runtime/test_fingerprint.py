import os

import pytest

from opsmith.backends.llvm import target
from opsmith.runtime import fingerprint


@pytest.fixture
def source(tmp_path, monkeypatch):
    """The one file of a package that stands in for Opsmith."""
    path = tmp_path / "passes" / "tile.py"
    path.parent.mkdir()
    path.write_text("SIZE = 1")
    monkeypatch.setattr(fingerprint, "_PACKAGE", str(tmp_path))
    monkeypatch.setattr(fingerprint, "_SOURCES", fingerprint._sources())
    return path


def test_a_digest_keeps_its_parts_apart():
    splits = [(b"ab",), (b"a", b"b"), (b"ab", b""), (b"", b"ab")]
    assert len({fingerprint.digest(*parts) for parts in splits}) == len(splits)


@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.write_text("SIZE = 2"),
        lambda path: path.rename(path.with_name("fuse.py")),
        lambda path: path.with_name("fuse.py").touch(),
        lambda path: path.unlink(),
    ],
)
def test_a_change_of_source_is_noticed(source, change):
    assert fingerprint.is_current()
    change(source)
    assert not fingerprint.is_current()


def test_file_times_and_bytecode_do_not_count(source):
    os.utime(source, (0, 0))
    source.with_suffix(".pyc").touch()
    assert fingerprint.is_current()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("opsmith.runtime.fingerprint._SOURCES", "other"),
        ("opsmith.backends.llvm.target.host", lambda: target.Target("other", "", "")),
        ("numpy.__version__", "other"),
        ("llvmlite.__version__", "other"),
        ("sys.version", "other"),
    ],
)
def test_the_fingerprint_covers_the_compiler_and_the_host(monkeypatch, name, value):
    before = fingerprint.fingerprint.__wrapped__()
    monkeypatch.setattr(name, value)
    assert fingerprint.fingerprint.__wrapped__() != before
