"""Compiled code kept on disk between processes.

An entry is the file `opsmith-NN/KEY-CHECKSUM`. The key picks the shard NN, and each shard keeps to
its share of the size limit, so no operation on a key looks at the whole cache. Nothing is locked:
entries appear by renaming, and whatever goes wrong only costs a compile.
"""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from opsmith.runtime.fingerprint import digest, fingerprint, is_current

MAX_BYTES = 256 << 20
MAX_ENTRIES_PER_KEY = 64

_SHARDS = 32
_DISK_BLOCK = 4096
_DRAFT = ".draft"
_FILE_NAME = rf"[0-9a-f]{{32}}-[0-9a-f]{{32}}(-[0-9a-f]{{16}}\{_DRAFT})?"


class Usage(NamedTuple):
    entries: int
    bytes: int


def directory() -> Path:
    """Where entries are kept. Raises `OSError` if that is in a home that the user does not have."""
    try:
        if chosen := os.environ.get("OPSMITH_CACHE_DIR"):
            return Path(chosen).expanduser()
        import platformdirs

        # Older versions of platformdirs leave the tilde in place instead of raising.
        return platformdirs.user_cache_path("opsmith").expanduser()
    except RuntimeError as error:
        raise FileNotFoundError(
            "there is no home directory for the cache: set OPSMITH_CACHE_DIR to an absolute path"
        ) from error


def load(key: str) -> list[bytes]:
    """Every intact entry stored under `key`, the newest first."""
    number, prefix = _locate(key)
    found = []
    with suppress(OSError), _private(_shard(number), os.O_DIRECTORY) as folder:
        for name in os.listdir(folder):
            if name.startswith(prefix):
                with suppress(OSError):
                    written, data = _read(folder, name)
                    if name == _entry_name(prefix, data):
                        found.append((written, data))
    return [data for _, data in sorted(found, reverse=True)]


def store(key: str, data: bytes) -> None:
    """Add an entry to those under `key`, if the disk and the size limit allow."""
    if len(data) > MAX_BYTES // _SHARDS or not is_current():
        return
    number, prefix = _locate(key)
    entry = _entry_name(prefix, data)
    with suppress(OSError):
        shard = _shard(number)
        shard.parent.mkdir(0o700, parents=True, exist_ok=True)
        shard.mkdir(0o700, exist_ok=True)
        with _private(shard, os.O_DIRECTORY) as folder:
            _make_room(folder, prefix, entry, len(data))
            _write(folder, entry, data)


def clear() -> int:
    """Remove what Opsmith wrote, and nothing else. Returns the number of entries removed."""
    removed = 0
    for shard, folder in _shards():
        for name in _files(folder):
            removed += _remove(folder, name) and not name.endswith(_DRAFT)
        with suppress(OSError):
            shard.rmdir()
    return removed


def usage() -> Usage:
    sizes = [
        status.st_size
        for _, folder in _shards()
        for name, status in _files(folder).items()
        if not name.endswith(_DRAFT)
    ]
    return Usage(len(sizes), sum(sizes))


def _shard(number: int) -> Path:
    return directory() / f"opsmith-{number:02}"


def _shards() -> Iterator[tuple[Path, int]]:
    """The path and the descriptor of each shard that this user can use."""
    for number in range(_SHARDS):
        with suppress(OSError), _private(shard := _shard(number), os.O_DIRECTORY) as folder:
            yield shard, folder


def _locate(key: str) -> tuple[int, str]:
    """The number of the shard that holds a key's entries, and the start of their names."""
    prefix = digest(fingerprint(), key.encode(errors="surrogatepass"))
    return int(prefix, 16) % _SHARDS, prefix


def _entry_name(prefix: str, data: bytes) -> str:
    return f"{prefix}-{digest(prefix.encode(), data)}"


@contextmanager
def _private(path: Path | str, flags: int, folder: int | None = None) -> Iterator[int]:
    """Open a file or a folder, unless another user could have written to it.

    Entries are code. Checking the descriptor, and working through it, leaves no moment at which the
    path could be swapped, so the folders above a shard need not be trusted.
    """
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)
    try:
        status = os.fstat(descriptor)
        if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise PermissionError(f"{path} is not private to this user")
        yield descriptor
    finally:
        os.close(descriptor)


def _read(folder: int, name: str) -> tuple[int, bytes]:
    """When a file was written, and what it holds."""
    with _private(name, os.O_RDONLY, folder) as entry, open(entry, "rb", closefd=False) as file:
        written = os.fstat(entry).st_mtime_ns
        data = file.read()
        # Eviction goes by access times, which most file systems do not keep up by themselves.
        with suppress(OSError):
            os.utime(entry, ns=(time.time_ns(), written))
    return written, data


def _write(folder: int, name: str, data: bytes) -> None:
    draft = f"{name}-{os.urandom(8).hex()}{_DRAFT}"
    try:
        with _private(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, folder) as entry:
            with open(entry, "wb", closefd=False) as file:
                file.write(data)
            # The file system's own clock is too coarse to order entries.
            os.utime(entry, ns=(time.time_ns(),) * 2)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        _remove(folder, draft)


def _make_room(folder: int, prefix: str, entry: str, size: int) -> None:
    """Drop the key's oldest entries, then the shard's least recently used, until `entry` fits."""
    files = _files(folder)
    files.pop(entry, None)
    variants = [name for name in files if name.startswith(prefix)]
    variants.sort(key=lambda name: files[name].st_mtime_ns, reverse=True)
    for name in variants[MAX_ENTRIES_PER_KEY - 1 :]:
        _remove(folder, name)
        del files[name]
    room = MAX_BYTES // _SHARDS - max(size, _DISK_BLOCK)
    for name in sorted(files, key=lambda name: files[name].st_atime_ns, reverse=True):
        room -= max(files[name].st_size, _DISK_BLOCK)
        if room < 0:
            _remove(folder, name)


def _files(folder: int) -> dict[str, os.stat_result]:
    """A shard's entries, and its drafts, which a killed process may have left behind."""
    files = {}
    for name in filter(re.compile(_FILE_NAME).fullmatch, os.listdir(folder)):
        with suppress(OSError):
            files[name] = os.lstat(name, dir_fd=folder)
    return files


def _remove(folder: int, name: str) -> bool:
    with suppress(OSError):
        os.unlink(name, dir_fd=folder)
        return True
    return False
