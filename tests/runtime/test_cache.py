import errno
import os
import pwd
from concurrent.futures import ThreadPoolExecutor

import pytest

from opsmith.runtime import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    path = tmp_path / "a folder" / "with spaces é"
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(path))
    monkeypatch.setattr(cache, "is_current", lambda: True)
    return path


@pytest.fixture
def entry(folder):
    cache.store("key", b"some code")
    (path,) = files(folder)
    return path


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def failing(number):
    def fail(*args, **kwargs):
        raise OSError(number, os.strerror(number))

    return fail


def test_entries_come_back_newest_first():
    for data in (b"one", b"", b"three", b"one"):
        cache.store("key", data)
    cache.store("../\0\udc80", b"other")
    assert cache.load("key") == [b"one", b"three", b""]
    assert cache.load("../\0\udc80") == [b"other"]
    assert cache.load("missing") == []
    assert cache.usage() == (4, 13)


def test_looking_creates_nothing(tmp_path):
    assert (cache.load("key"), cache.usage(), cache.clear()) == ([], (0, 0), 0)
    assert not list(tmp_path.iterdir())


def test_another_compiler_has_other_entries(entry, monkeypatch):
    monkeypatch.setattr(cache, "fingerprint", lambda: b"other")
    assert cache.load("key") == []


def test_a_compiler_that_changed_while_running_stores_nothing(monkeypatch):
    monkeypatch.setattr(cache, "is_current", lambda: False)
    cache.store("key", b"code")
    assert cache.load("key") == []


@pytest.mark.parametrize("damaged", [b"", b"some", b"some cods", b"some code\0", bytes(9)])
def test_a_damaged_entry_is_ignored_and_replaced(entry, damaged):
    entry.write_bytes(damaged)
    assert cache.load("key") == []
    cache.store("key", b"some code")
    assert cache.load("key") == [b"some code"]


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: path.symlink_to(path)])
def test_an_entry_that_is_not_a_file_is_ignored(entry, make):
    entry.unlink()
    make(entry)
    assert cache.load("key") == []


def test_an_entry_appears_all_at_once(monkeypatch):
    def replace(*args, rename=os.replace, **kwargs):
        seen.append((cache.load("key"), cache.usage().entries))
        rename(*args, **kwargs)
        seen.append((cache.load("key"), cache.usage().entries))

    seen = []
    monkeypatch.setattr(os, "replace", replace)
    cache.store("key", b"code")
    assert seen == [([], 0), ([b"code"], 1)]


def test_concurrent_writers_readers_and_clearers():
    variants = [bytes([n]) * 50_000 for n in range(3)]

    def work(step):
        cache.store("key", variants[step % 3])
        assert set(cache.load("key")) <= set(variants)
        if step % 10 == 0:
            cache.clear()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(100)))


def test_writers_that_are_killed_leave_only_whole_entries(run_python):
    source = """
        import os, signal, time
        from opsmith.runtime import cache

        cache.is_current, writers = lambda: True, []
        cache.store("key", bytes(500_000))
        for number in range(8):
            if not (child := os.fork()):
                while True:
                    cache.store("key", bytes([number]) * 500_000)
            writers.append(child)
        for child in writers:
            time.sleep(0.01)
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
        print({(len(entry), len(set(entry))) for entry in cache.load("key")})
    """
    assert run_python(source) == "{(500000, 1)}"


def test_what_is_written_is_private_whatever_the_umask(folder):
    previous = os.umask(0)
    try:
        cache.store("key", b"code")
    finally:
        os.umask(previous)
    modes = [path.stat().st_mode & 0o777 for path in (folder, *folder.rglob("*"))]
    assert modes == [0o700, 0o700, 0o600]


@pytest.mark.parametrize("mode", [0o720, 0o702])
@pytest.mark.parametrize("whole_shard", [False, True])
def test_what_others_can_write_is_not_loaded(entry, whole_shard, mode):
    (entry.parent if whole_shard else entry).chmod(mode)
    assert cache.load("key") == []


def test_what_another_user_owns_is_left_alone(folder, entry, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    cache.store("key", b"more code")
    assert (cache.load("key"), cache.clear(), files(folder)) == ([], 0, [entry])


def test_a_linked_shard_is_not_followed(entry, tmp_path):
    elsewhere = entry.parent.rename(tmp_path / "elsewhere")
    entry.parent.symlink_to(elsewhere)
    assert (cache.load("key"), cache.clear()) == ([], 0)
    assert (elsewhere / entry.name).exists()


def test_a_folder_that_cannot_be_made(folder):
    folder.parent.touch()
    cache.store("key", b"code")
    assert (cache.load("key"), cache.usage(), cache.clear()) == ([], (0, 0), 0)


def test_a_read_only_cache_is_still_read(entry, monkeypatch):
    # File modes would not stop a test that runs as root.
    def open_to_read(path, flags, *args, open_=os.open, **kwargs):
        return (failing(errno.EROFS) if flags & os.O_CREAT else open_)(path, flags, *args, **kwargs)

    monkeypatch.setattr(os, "open", open_to_read)
    for name in ("utime", "unlink", "rmdir"):
        monkeypatch.setattr(os, name, failing(errno.EROFS))
    cache.store("key", b"more code")
    assert (cache.clear(), cache.load("key")) == (0, [b"some code"])


def test_a_failed_write_leaves_nothing(folder, monkeypatch):
    monkeypatch.setattr(os, "replace", failing(errno.ENOSPC))
    cache.store("key", b"code")
    assert files(folder) == []


def test_the_default_folder_is_in_the_home(tmp_path, monkeypatch):
    monkeypatch.delenv("OPSMITH_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cache.directory().is_relative_to(tmp_path)


@pytest.mark.parametrize("setting", ["", "~/cache"])
def test_a_user_without_a_home_has_no_cache(tmp_path, monkeypatch, setting):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", setting)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    cache.store("key", b"code")
    assert (cache.load("key"), cache.usage(), cache.clear()) == ([], (0, 0), 0)
    assert not list(tmp_path.iterdir())
    with pytest.raises(OSError, match="set OPSMITH_CACHE_DIR"):
        cache.directory()


def test_the_size_is_capped(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 1 << 20)
    for key in map(str, range(200)):
        cache.store(key, bytes(10_000))
        assert cache.load(key)
    assert cache.MAX_BYTES // 2 < cache.usage().bytes <= cache.MAX_BYTES


def test_an_oversized_entry_is_not_stored_and_evicts_nothing(entry, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 1 << 20)
    cache.store("key", bytes(cache.MAX_BYTES + 1))
    assert cache.load("key") == [b"some code"]


def test_the_least_recently_used_entry_goes_first(monkeypatch):
    monkeypatch.setattr(cache, "_SHARDS", 1)
    monkeypatch.setattr(cache, "MAX_BYTES", 30_000)
    for key in "abc":
        cache.store(key, bytes(10_000))
    cache.load("a")
    cache.store("d", bytes(10_000))
    assert [key for key in "abcd" if cache.load(key)] == ["a", "c", "d"]


def test_a_key_keeps_its_newest_entries(monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES_PER_KEY", 3)
    for n in range(6):
        cache.store("key", bytes([n]))
    assert cache.load("key") == [b"\5", b"\4", b"\3"]


def test_clear_removes_only_what_the_cache_wrote(folder, entry):
    for key in "abc":
        cache.store(key, b"code")
    entry.with_name(f"{entry.name}-{'0' * 16}.draft").touch()
    theirs = {folder / "notes.txt", folder / entry.name, entry.with_suffix(".bak")}
    for path in theirs:
        path.touch()
    assert cache.clear() == 4
    assert set(folder.rglob("*")) == theirs | {entry.parent}
    assert cache.usage() == (0, 0)
