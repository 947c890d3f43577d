"""The native runtime library, called through ctypes."""

import ctypes
from contextlib import contextmanager

from numpy._core import _multiarray_umath

from opsmith.runtime import library

SYMBOLS = library.symbols()
_SET_HANDLER = 304  # PyDataMem_SetHandler's place in NumPy's table of functions.


def prototype(arity, returns=ctypes.c_int64):
    """The type of a function of words. Calling one releases the GIL."""
    return ctypes.CFUNCTYPE(returns, *[ctypes.c_int64] * arity)


def word(address):
    return ctypes.c_int64.from_address(address)


parallel = prototype(3, None)(SYMBOLS["opsmith_parallel"])
allocate = prototype(1)(SYMBOLS["opsmith_allocate"])
free = prototype(1, None)(SYMBOLS["opsmith_free"])
clear_outside = prototype(4, None)(SYMBOLS["opsmith_clear_outside"])


def for_each_chunk(function, chunks):
    """Have the pool call a Python function, whose true result is a failure."""
    callback = prototype(2)(lambda _, chunk: int(bool(function(chunk))))
    parallel(ctypes.cast(callback, ctypes.c_void_p).value, 0, chunks)


@contextmanager
def pooled_arrays():
    """Make NumPy allocate from the memory pool."""
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.py_object, ctypes.c_char_p)
    table = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(
        _multiarray_umath._ARRAY_API, None
    )
    swap = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
    set_handler = swap(word(table + 8 * _SET_HANDLER).value)
    previous = set_handler(ctypes.py_object.from_address(SYMBOLS["opsmith_memory_handler"]).value)
    try:
        yield
    finally:
        set_handler(previous)
