"""Each transformation applies to the textbook loops that it is for, and keeps their result."""

import numpy as np
import pytest

import opsmith


def whole(*shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)


def product(a, b):
    c = output_tensor((a.shape[0], b.shape[1]), a.dtype)
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def min_plus(a, b):
    c = output_tensor((len(a), len(b)), a.dtype)
    for i, j in grid(c.shape):
        best = 99
        for k in range(a.shape[1]):
            best = min(best, a[i, k] + b[j, k])
        c[i, j] = best
    return c


def two_products(a, b):
    c = output_tensor(a.shape, a.dtype)
    for i in range(len(a)):
        row = allocate((len(b),), a.dtype)
        for j, k in grid(b.shape):
            row[j] += a[i, k] * b[j, k]
        for k, j in grid(b.shape[::-1]):
            c[i, k] += row[j] * b[j, k]
    return c


def grouped_filters(x, w):
    """Each half of the filters has its own images, which are padded with a zero on the left."""
    y = output_tensor((len(w), *x.shape[2:]), np.float32)
    for f, i, j in grid(y.shape):
        group = min(f // max(len(w) // 2, 1), len(x) - 1)
        for c in range(x.shape[1]):
            y[f, i, j] += w[f, c] * (x[group, c, i, j - 1] if j > 0 else 0)
    return y


def filtered_in_groups(x, w):
    moved = np.pad(x.astype("f4"), [(0, 0)] * 3 + [(1, 0)])[..., :-1]
    return np.concatenate(
        [np.tensordot(*pair, 1) for pair in zip(np.split(w, 2), moved, strict=True)]
    )


def peak_products(a, b):
    c = output_tensor((len(a), len(b)), a.dtype)
    for i in range(len(a)):
        best = a.dtype(-999)
        for j in range(len(b)):
            total = 0.0
            for k in range(b.shape[1]):
                total += a[i, k] * b[j, k]
            c[i, j] = total
            best = max(best, c[i, j])
        for j in range(len(b)):
            c[i, j] -= best
    return c


def permute(a):
    c = output_tensor(a.shape[::-1], a.dtype)
    for i, j, k in grid(a.shape):
        c[k, j, i] = a[i, j, k]
    return c


def running_sums(a):
    for i in range(a.shape[0]):
        for j in range(1, a.shape[1]):
            a[i, j] += a[i, j - 1]
    return a


def diagonal_sums(a):
    for j in range(1, a.shape[1]):
        for i in range(1, a.shape[0]):
            a[i, j] += a[i - 1, j - 1]
    return a


def spreads(a):
    c = output_tensor(a.shape[1:], a.dtype)
    for j in range(a.shape[1]):
        top, total = a[0, j], 0.0
        for i in range(len(a)):
            top = max(top, a[i, j])
        for i in range(len(a)):
            total += top - a[i, j]
        c[j] = total
    return c


def middle_sums(a):
    c = output_tensor((a.shape[0], *a.shape[2:]), a.dtype)
    for i, j, k, m in grid(a.shape):
        c[i, k, m] += a[i, j, k, m]
    return c


def times_a_vector(a, v):
    c = output_tensor((len(a),), a.dtype)
    for i, j in grid(a.shape):
        c[i] += a[i, j] * v[j]
    return c


def two_maps(a):
    between, c = allocate(a.shape, a.dtype), output_tensor(a.shape, a.dtype)
    for i in grid(a.shape):
        between[i] = a[i] * a[i]
    for i in grid(a.shape):
        c[i] = between[i] + 1
    return c


def differences(a):
    n, m = a.shape
    squares, c = allocate(a.shape, a.dtype), output_tensor(a.shape, a.dtype)
    for i, j in grid(a.shape):
        squares[i, j] = a[i, j] * a[i, j]
    for i, j in grid((n, m)):
        c[i, j] = squares[min(i + 1, n - 1), j] - squares[max(i - 1, 0), j]
    return c


def histogram(a):
    counts = output_tensor((9,), int64)
    for i in grid(a.shape):
        counts[a[i] + 4] += 1
    return counts


def segment_sums(a, owners, count):
    c = output_tensor((count, a.shape[1]), a.dtype)
    for i in range(len(a)):
        row = owners[i]
        for j in range(a.shape[1]):
            c[row, j] += a[i, j]
    return c


def shortest_paths(d):
    for k, i, j in grid((len(d),) * 3):
        d[i, j] = min(d[i, j], d[i, k] + d[k, j])
    return d


def nearest(points, centres):
    labels = output_tensor((len(points),), int64)
    for i in range(len(points)):
        least = float32(1e9)
        for j in range(len(centres)):
            distance = 0.0
            for k in range(points.shape[1]):
                distance += abs(points[i, k] - centres[j, k])
            if distance < least:
                least, labels[i] = distance, j
    return labels


def relaxed(d):
    for k in range(len(d)):
        d = np.minimum(d, d[:, k, None] + d[k])
    return d


def scattered(a, owners, count):
    np.add.at(c := np.zeros((count, a.shape[1]), a.dtype), owners, a)
    return c


def along_diagonals(a):
    for i in range(1, len(a)):
        a[i, 1:] += a[i - 1, :-1]
    return a


def padded_differences(a):
    squares = np.pad(a * a, ((1, 1), (0, 0)), mode="edge")
    return squares[2:] - squares[:-2]


OWNERS = np.random.default_rng(0).integers(-9000, 9000, 3001)
CASES = [
    (product, "register blocked", np.matmul, whole(257, 301), whole(301, 131)),
    (product, "operands packed", np.matmul, whole(301, 37).T, whole(131, 301).T),
    (
        min_plus,
        "register blocked",
        lambda a, b: (a[:, None] + b).min(2),
        *[whole(67, 5, dtype="i2")] * 2,
    ),
    *(
        (grouped_filters, remark, filtered_in_groups, whole(2, 37, 7, 9, dtype="f2"), whole(n, 37))
        for remark, n in [("joined", 26), ("split at its quotient", 2)]
    ),
    (
        peak_products,
        "register blocked",
        lambda a, b: a @ b.T - (a @ b.T).max(1, keepdims=True),
        whole(103, 19),
        whole(49, 19),
    ),
    (two_products, "split", lambda a, b: a @ b.T @ b, whole(203, 19), whole(71, 19)),
    (permute, "transposes in registers", np.transpose, whole(67, 3, 131)),
    (permute, "transposes in registers", np.transpose, whole(131, 2, 35, dtype="i1")),
    (running_sums, "transposes in registers", lambda a: a.cumsum(1), whole(131, 203)),
    (diagonal_sums, "reordered", along_diagonals, whole(131, 203)),
    (spreads, "tiled", lambda a: (a.max(0) - a).sum(0), whole(203, 4099)),
    (middle_sums, "results turned", lambda a: a.sum(1), whole(37, 43, 3, 71).T),
    (times_a_vector, "rows side by side", np.matmul, whole(37, 131), whole(131)),
    (two_maps, "between shrunk", lambda a: a * a + 1, whole(131, 203)),
    (differences, "fused, a tile at a time", padded_differences, whole(203, 131)),
    (
        histogram,
        "partial copies",
        lambda a: np.bincount(a.ravel() + 4),
        whole(301, 203, dtype="i1"),
    ),
    (shortest_paths, "split around a pivot", relaxed, whole(67, 67) ** 4 + np.eye(67, dtype="f4")),
    (
        nearest,
        "transposes",
        lambda a, b: abs(a[:, None] - b).sum(2).argmin(1),
        whole(203, 19),
        whole(7, 19),
    ),
    (segment_sums, "shared by destination", scattered, whole(3001, 37), OWNERS, 9000),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].__name__)
def test_transformation(case, thread_count):
    function, remark, reference, *arguments = case
    kernel = opsmith.kernel(function)

    def fresh():
        return [x.copy("K") if isinstance(x, np.ndarray) else x for x in arguments]

    assert remark in str(kernel.explain(*fresh()))
    np.testing.assert_array_equal(kernel(*fresh()), reference(*fresh()))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (product, [(301, 523), (523, 301)]),
        (two_products, [(203, 67), (301, 67)]),
        (spreads, [(2003, 131)]),
    ],
)
def test_the_same_bits_on_any_number_of_threads(function, shapes, thread_settings):
    arguments = [np.random.default_rng(0).standard_normal(shape, np.float32) for shape in shapes]
    results = set()
    for count in (1, 2, 7):
        thread_settings.set_num_threads(count)
        results.add(opsmith.kernel(function)(*arguments).tobytes())
    assert len(results) == 1


def test_nothing_is_hoisted_into_a_transposed_copy():
    x, weight = whole(1, 19, 12, 9), whole(13, 19, 1, 1, dtype="f2")
    out = np.zeros((1, 13, 9, 12), np.float32).swapaxes(2, 3)
    opsmith.convolution(x, weight, out=out)
    np.testing.assert_array_equal(out, np.einsum("ncij,fcuv->nfij", x, weight))


def test_a_result_beyond_the_cache_is_whole():
    a = np.ones(7 << 20, np.float32)[1:].reshape(-1, 1)
    assert (opsmith.kernel(two_maps)(a) == 2).all()


def test_a_scatter_keeps_its_rows_in_lanes():
    report = opsmith.kernel(segment_sums).explain(whole(3001, 37), OWNERS, 9000)
    assert [loop.vectorised for loop in report.loops] == [False, True]


@pytest.mark.parametrize("length", [11, 63, 255, 1025, 3073])
def test_narrow_subtotals_do_not_overflow(length):
    assert opsmith.sum(np.full(length, 255, np.uint8)) == 255 * length


def test_a_filter_of_constant_length():
    @opsmith.kernel
    def positives(x):
        out, n = output_tensor((10,), x.dtype), 0
        for i in range(10):
            if x[i] > 0:
                out[n] = x[i]
                n += 1
        return out

    assert positives(np.arange(-7, 3)).tolist() == [1, 2, *[0] * 8]
