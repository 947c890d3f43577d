import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name, get_handler_version
from runtime.bindings import SYMBOLS, allocate, free, pooled_arrays, prototype, word

from opsmith.runtime.native.memory import LARGE, MAX_BLOCKS, Handler, Header, Shelf

MB = 1 << 20
ABSURD = [-1, -(1 << 63), (1 << 63) - 1, (1 << 56) + 1, 1 << 56]

limit = word(SYMBOLS["opsmith_memory_limit"])
retained = word(SYMBOLS["opsmith_shelf"] + Shelf.offset_of("retained"))
count = word(SYMBOLS["opsmith_shelf"] + Shelf.offset_of("count"))


def capacity(block):
    return word(block - Header.size + Header.offset_of("capacity")).value


def shelved():
    blocks = SYMBOLS["opsmith_shelf"] + Shelf.offset_of("blocks")
    return [word(blocks + 8 * index).value for index in range(count.value)]


def handler(name, *arguments):
    function = word(SYMBOLS["opsmith_numpy_allocator"] + Handler.offset_of(name)).value
    return prototype(1 + len(arguments))(function)(0, *arguments)


@pytest.fixture(autouse=True)
def empty_shelf():
    before = limit.value
    assert allocate(1 << 56) == 0  # Running out of memory empties the shelf.
    limit.value = 64 * MB
    yield
    limit.value = before


@pytest.mark.parametrize("size", [0, 1, 63, 64, 4097, LARGE - 1, LARGE, MB + 1, 5 * MB])
def test_blocks_are_aligned_and_separate(size):
    blocks = [allocate(size) for _ in range(4)]
    assert len(set(blocks) - {0}) == 4
    for index, block in enumerate(blocks):
        assert block % 64 == 0
        ctypes.memset(block, index + 1, size)
    for index, block in enumerate(blocks):
        assert ctypes.string_at(block, size) == bytes([index + 1]) * size
        free(block)


@pytest.mark.parametrize(
    ("size", "reused"),
    [(MB, True), (MB + 999, True), (MB - 999, True), (MB + MB // 16, False), (MB // 2, False)],
)
def test_a_block_is_reused_for_a_similar_size(size, reused):
    free(first := allocate(MB))
    second = allocate(size)
    assert (second == first) == reused
    assert shelved() == ([] if reused else [first])
    free(second)


def test_small_blocks_are_reused_by_size_and_stay_off_the_shelf():
    blocks = [allocate(size) for size in (0, 1000, 5000, LARGE - 300)]
    for block in [*blocks, 0]:
        free(block)
    assert (count.value, retained.value) == (0, 0)
    assert [allocate(size) for size in (1, 1001, 4999, LARGE - 301)] == blocks


def test_the_newest_blocks_that_fit_the_limit_are_kept():
    limit.value = 4 * MB
    blocks = [allocate(MB) for _ in range(10)]
    for block in [*blocks, allocate(5 * MB)]:
        free(block)
    assert shelved() == blocks[-3:]
    assert retained.value == sum(map(capacity, shelved())) <= limit.value


def test_the_number_of_blocks_is_bounded():
    blocks = [allocate(LARGE) for _ in range(MAX_BLOCKS + 10)]
    for block in blocks:
        free(block)
    assert shelved() == blocks[-MAX_BLOCKS:]


def test_running_out_of_memory_releases_what_is_kept():
    free(allocate(MB))
    assert allocate(1 << 56) == 0
    assert (count.value, retained.value) == (0, 0)


@pytest.mark.parametrize("size", ABSURD)
def test_absurd_sizes_give_null(size):
    block = allocate(100)
    assert allocate(size) == handler("malloc", size) == handler("realloc", block, size) == 0
    assert handler("calloc", size, 1) == handler("calloc", 8, size) == 0
    free(block)


def test_an_overflowing_product_gives_null():
    assert handler("calloc", 1 << 32, 1 << 32) == 0


def test_threads_never_share_a_block():
    def churn(mark):
        for size in np.random.default_rng(mark).integers(LARGE, 2 * LARGE, 1000).tolist():
            block = allocate(size)
            ctypes.memset(block, mark, size)
            assert ctypes.string_at(block, size) == bytes([mark]) * size
            free(block)

    limit.value = 8 * LARGE
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(churn, range(4)))
    assert retained.value == sum(map(capacity, shelved())) <= limit.value


def test_numpy_returns_arrays_to_the_pool():
    with pooled_arrays():
        array = np.ones(MB, np.uint8)
    assert get_handler_name(array) == "opsmith"
    assert get_handler_version(array) == 1
    address = array.ctypes.data
    del array
    assert shelved() == [address]
    with pooled_arrays():
        zeros = np.zeros(MB, np.uint8)
    assert zeros.ctypes.data == address
    assert not zeros.any()


def test_numpy_resizes_arrays():
    with pooled_arrays():
        array = np.empty(0, np.int64)
    for size in [10, 11, 100_000, 100_001, 99_000, 300_000, 5000, 3, 0, 7]:
        kept = min(size, len(array))
        array.resize(size, refcheck=False)
        np.testing.assert_array_equal(array[:kept], np.arange(kept) + 1)
        assert not array[kept:].any()
        assert array.ctypes.data % 64 == 0
        array[:] = np.arange(size) + 1


def test_numpy_reports_exhaustion():
    with pooled_arrays(), pytest.raises(MemoryError):
        np.empty(1 << 60, np.uint8)


def test_arrays_can_be_freed_at_exit(run_python):
    source = """
        import builtins, os, sys
        import numpy as np
        from runtime.bindings import pooled_arrays

        class Last:
            def __del__(self, write=os.write):
                del self.array
                write(1, b"freed")

        with pooled_arrays():
            sys.last = Last()
            sys.last.array, builtins.array, np.array_kept = (np.ones(1 << 16) for _ in range(3))
            cycle = [np.ones(3)]
            cycle.append(cycle)
    """
    assert run_python(source) == "freed"
