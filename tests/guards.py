"""Arrays next to pages that cannot be touched, so that an access past their ends is a crash."""

import ctypes
import mmap
from collections import defaultdict

import numpy as np

_PAGE = mmap.PAGESIZE
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Guarded:
    """Copies of some arrays, with the same strides and overlaps, that end or start at such pages.

    Calling it with one of the arrays gives the copy, and with anything else gives that back.
    """

    def __init__(self, values, *, at_end):
        families = defaultdict(list)
        for x in values:
            if isinstance(x, np.ndarray) and x.size:
                families[id(x if x.base is None else x.base)].append(x)
        self._copies, self._blocks = {}, []
        for family in families.values():
            self._move(family, at_end)

    def __call__(self, value):
        return self._copies.get(id(value), (None, value))[1]

    def check_gaps(self):
        """Undo what was written to the copies, after which no other byte may differ."""
        for original, copy in self._copies.values():
            if copy.flags.writeable:
                copy[...] = original
        for block, before in self._blocks:
            assert block.tobytes() == before, "a byte between an array's cells was written"

    def _move(self, family, at_end):
        bounds = [address for x in family for address in _bounds(x)]
        low, size, alignment = min(bounds), max(bounds) - min(bounds), family[0].itemsize
        room = (size + alignment + _PAGE - 1) // _PAGE * _PAGE
        block = np.frombuffer(mmap.mmap(-1, room + 2 * _PAGE), np.uint8)
        for page in (0, _PAGE + room):
            assert _mprotect(block.ctypes.data + page, _PAGE, 0) == 0
        block = block[_PAGE:-_PAGE]
        start = room - size - (-low % alignment) if at_end else low % alignment
        ctypes.memmove(block.ctypes.data + start, low, size)
        self._blocks.append((block, block.tobytes()))
        for x in family:
            copy = np.ndarray(x.shape, x.dtype, block, start + x.ctypes.data - low, x.strides)
            copy.flags.writeable = x.flags.writeable
            self._copies[id(x)] = x, copy


def _bounds(x):
    reaches = [(extent - 1) * stride for extent, stride in zip(x.shape, x.strides, strict=True)]
    first = x.ctypes.data + sum(reach for reach in reaches if reach < 0)
    return first, first + sum(map(abs, reaches)) + x.itemsize
