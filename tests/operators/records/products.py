"""Matrix products, convolution, pooling and attention.

Terms are small multiples of a power of two, so most sums are exact in any order.
"""

from dataclasses import replace

import numpy as np
from operators.inputs import BFLOAT16, DTYPES, FLOATS, is_float, laid_out, pick, values
from operators.record import Call, Invalid, Record

_SIDES = [1, 2, 3, 5, 7, 16, 17, 33, 67, 131]


def terms(rng, shape, dtype="float32", layout="contiguous"):
    whole = rng.integers(-4, 5, shape)
    return laid_out(rng, np.asarray(whole / 4 if is_float(dtype) else whole).astype(dtype), layout)


def _drawn(rng, shape, dtypes=FLOATS):
    return terms(rng, shape, pick(rng, dtypes), None)


def _sides(rng, count, choices=_SIDES):
    return tuple(0 if rng.random() < 0.02 else pick(rng, choices) for _ in range(count))


def _ones(*shape):
    return np.ones(shape, np.float32)


def _common(x, y):
    names = {x.dtype.name, y.dtype.name}
    if "bfloat16" in names and len(names) == 2:
        (other,) = names - {"bfloat16"}
        return BFLOAT16 if other in ("bool", "int8", "uint8") else np.result_type(other, "f4")
    return np.result_type(*names)


def _by_torch(name, dtype, *arguments, **keywords):
    import torch

    def wide(x):
        return torch.from_numpy(np.array(x, float, order="C")) if isinstance(x, np.ndarray) else x

    result = getattr(torch.nn.functional, name)(*map(wide, arguments), **keywords)
    return result.numpy().astype(dtype.name)


def _close(call, dtype):
    return {2: 1 / 128, 4: 2e-5, 8: 1e-12}[dtype.itemsize]


# Products


def _multiplied(a, b):
    dtype = _common(a, b)
    working = float if is_float(dtype) else dtype
    return (a.astype(working) @ b.astype(working)).astype(dtype)


def _matmul_samples(rng):
    return [
        Call(terms(rng, (37, 300)), terms(rng, (300, 131))),
        Call(terms(rng, (2, 3, 5, 41)), terms(rng, (3, 70, 41), "f2").swapaxes(1, 2)),
        Call(terms(rng, (5, 9), "int8"), terms(rng, 9, "int32")),
    ]


def _some_matmul(rng):
    rows, depth, columns = _sides(rng, 3, [*_SIDES, 301])
    batch = _sides(rng, pick(rng, [0, 0, 1, 2]), [1, 2, 3, 5])
    dtypes = pick(rng, [FLOATS] * 3 + [[x for x in DTYPES if not is_float(x)][:5]])

    def operand(*matrix):
        own = [1 if rng.random() < 0.3 else n for n in batch[rng.integers(2) :]]
        return _drawn(rng, (depth,) if rng.random() < 0.15 else (*own, *matrix), dtypes)

    return Call(operand(rows, depth), operand(depth, columns))


def _invalid_matmuls():
    a = _ones(2, 3, 3)
    yield Invalid(Call(a, _ones()), ValueError, "both need an axis")
    yield Invalid(Call(a, a[:, :2]), ValueError, "b has shape .* a has 3 columns")
    yield Invalid(Call(a, _ones(3, 3, 3)), ValueError, "does not broadcast")
    yield Invalid(Call(a, a, out=_ones(2, 3, 4)), ValueError, "out has shape")


def _dequantised(x, weight, scale):
    if weight.dtype == np.uint8:
        nibbles = np.stack([weight & 15, weight >> 4], 1).reshape(x.shape[1], weight.shape[1])
        weight = (nibbles.astype(int) ^ 8) - 8
    scales = scale.astype(float).repeat(len(weight) // len(scale), 0)
    return (x.astype(float) @ (weight * scales)).astype(x.dtype.name)


def _quantised_call(rng, rows, groups, size, columns, kind, dtype="f2", layout="permuted"):
    weight = values(rng, (groups * size // (2 if kind == "u1" else 1), columns), kind)
    x, scale = (
        terms(rng, (rows, groups * size), dtype),
        terms(rng, (groups, columns), dtype, layout),
    )
    return Call(x, laid_out(rng, weight, layout), scale)


def _some_quantised(rng):
    (rows, columns), groups, size = _sides(rng, 2), pick(rng, [1, 3, 9]), pick(rng, [2, 32, 50])
    kinds = pick(rng, ["i1", "u1"]), pick(rng, FLOATS)
    return _quantised_call(rng, rows, groups, size, columns, *kinds, None)


def _invalid_quantised():
    x, weight = _ones(2, 6), np.ones((6, 5), "i1")
    yield Invalid(Call(x, x.T, _ones(1, 2)), TypeError, "weight has dtype float32")
    yield Invalid(Call(x, weight[:5], _ones(1, 5)), ValueError, "weight has 5 rows")
    yield Invalid(Call(x, weight, _ones(4, 5)), ValueError, "scale has shape")
    yield Invalid(Call(x, weight, _ones(2, 4)), ValueError, "scale has shape")
    yield Invalid(Call(x, weight[:3].view("u1"), _ones(2, 5)), ValueError, "split a byte")


def _solved(a, b, lower=False, unit_diagonal=False):
    triangle = (np.tril if lower else np.triu)(a.astype(float))
    triangle = np.where(np.eye(a.shape[-1]), 1, triangle) if unit_diagonal else triangle
    x = np.linalg.inv(triangle) @ b.astype(float)
    return x.astype(_common(a, b))


def _system(rng, batch, size, sides, dtype="f4"):
    """Each solution is near its right-hand side, which is far from zero."""
    a = values(rng, (*batch, size, size), dtype, 0, 0.2 / max(size, 1)) + np.eye(size, dtype=dtype)
    return a, values(rng, sides, dtype, 1, 2)


def _some_system(rng):
    (size, columns), batch = _sides(rng, 2), _sides(rng, rng.integers(2), [1, 3])
    sides = pick(rng, [(size,), (size, columns), (*batch, size, columns)])
    a, b = _system(rng, batch, size, sides, pick(rng, ["f4", "f8"]))
    a = laid_out(rng, a, pick(rng, ["contiguous", "permuted", "sliced"]))
    return Call(a, laid_out(rng, b), *map(bool, rng.integers(2, size=2)))


def _invalid_systems():
    yield Invalid(Call(_ones(2, 3), _ones(2)), ValueError, "must be square")
    yield Invalid(Call(_ones(3, 3), _ones(2)), ValueError, "b has shape")


# Windows


def _convolved(x, weight, bias=None, *steps, **keywords):
    return _by_torch(f"conv{x.ndim - 2}d", _common(x, weight), x, weight, bias, *steps, **keywords)


def _transposed(x, weight, bias=None, *steps, **keywords):
    name = f"conv_transpose{x.ndim - 2}d"
    return _by_torch(name, _common(x, weight), x, weight, bias, *steps, **keywords)


def _some_windows(rng, rank):
    """Spatial extents, and the window, stride, padding and dilation that suit them."""
    window, stride, dilation = (
        tuple(pick(rng, choices) for _ in range(rank))
        for choices in ([1, 2, 3, 3, 5], [1, 1, 2, 3], [1, 1, 1, 2])
    )
    padding = tuple(int(rng.integers(k // 2 + 1)) for k in window)
    slack = [0, 1, 4, 11, 30, 70][: 7 - rank * 4 // 3]
    shape = [(k - 1) * d + 1 + pick(rng, slack) for k, d in zip(window, dilation, strict=True)]
    return shape, window, stride, padding, dilation


def _some_convolution(rng, transposed):
    shape, window, stride, padding, dilation = _some_windows(rng, pick(rng, [1, 2, 2, 2, 3]))
    groups, depth, share = pick(rng, [1, 1, 2, 5]), pick(rng, [1, 3, 19]), pick(rng, [1, 4, 13])
    x = _drawn(rng, (pick(rng, [1, 2, 3]), groups * depth, *shape))
    channels = (groups * depth, share) if transposed else (groups * share, depth)
    bias = pick(rng, [None, terms(rng, groups * share, x.dtype.name)])
    extra = {"output_padding": tuple(int(rng.integers(s)) for s in stride)} if transposed else {}
    weight = _drawn(rng, (*channels, *window))
    return Call(x, weight, bias, stride, padding, dilation=dilation, groups=groups, **extra)


def _convolution_samples(rng):
    x = terms(rng, (3, 38, 7, 9))
    return [
        Call(x, terms(rng, (26, 19, 3, 3)), terms(rng, 26), (1, 2), 1, groups=2),
        Call(terms(rng, (2, 3, 21), "f2"), terms(rng, (3, 1, 4), "f2"), dilation=2, groups=3),
    ]


def _transposed_samples(rng):
    return [
        Call(terms(rng, (2, 18, 7, 9)), terms(rng, (18, 5, 4, 3)), terms(rng, 10), 2, 1, 1, 2),
        Call(terms(rng, (1, 2, 5)), terms(rng, (2, 3, 3)), terms(rng, 3), 4, dilation=2),
    ]


def _invalid_convolutions():
    x, w = _ones(1, 2, 5), _ones(2, 2, 3)
    yield Invalid(Call(x[0], w[0]), ValueError, "x has shape")
    yield Invalid(Call(x, w, groups=3), ValueError, "weight has shape .* 3 groups")
    yield Invalid(Call(x, w, groups=0), ValueError, "groups is")
    yield Invalid(Call(x, w, _ones(2, 1)), ValueError, "bias has shape")
    yield Invalid(Call(x, w, stride=0), ValueError, "stride is 0")
    yield Invalid(Call(x, w, padding=-1), ValueError, "padding is -1")
    yield Invalid(Call(x, w, padding=(1, 1)), ValueError, "1 spatial axes")
    yield Invalid(Call(x, w, padding="same"), TypeError, "padding must be an integer")


def _some_unfold(rng):
    shape, window, stride, padding, dilation = _some_windows(rng, 2)
    return Call(_drawn(rng, (2, 3, *shape), DTYPES[:4] + FLOATS), window, dilation, padding, stride)


def _invalid_windows():
    yield Invalid(Call(_ones(1, 1, 2, 2), 3), ValueError, "no room for a window")
    yield Invalid(Call(_ones(1, 1, 2, 2), 0), ValueError, "window is 0")


def _invalid_pools():
    yield from _invalid_windows()
    yield Invalid(Call(_ones(1, 1, 2, 2), 3, padding=2), ValueError, "at most half")
    yield Invalid(Call(_ones(1, 1, 0, 2), 3, padding=1), ValueError, "nothing to pool")


def _max_pooled(x, *steps):
    return _by_torch(f"max_pool{x.ndim - 2}d", x.dtype, x, *steps)


def _averaged(x, *steps):
    return _by_torch(f"avg_pool{x.ndim - 2}d", x.dtype, x, *steps)


def _some_pool(rng, averages):
    shape, window, stride, padding, dilation = _some_windows(rng, pick(rng, [1, 2, 2, 3]))
    x, (ceil, counted) = _drawn(rng, (2, 3, *shape)), map(bool, rng.integers(2, size=2))
    return Call(x, window, stride, padding, *((ceil, counted) if averages else (dilation, ceil)))


def _upsampled(x, size):
    axes = (np.arange(m) * n // m for n, m in zip(x.shape[2:], size, strict=True))
    return x[:, :, *np.ix_(*axes)]


def _some_upsampling(rng):
    shape, size = ([n or 1 for n in _sides(rng, 2)] for _ in range(2))
    return Call(_drawn(rng, (2, 3, *shape), DTYPES), tuple(size))


# Attention


def _attended(query, key, value, mask=None, causal=False, scale=None):
    shape = (*query.shape[:-1], key.shape[-2])
    if mask is not None and mask.dtype == bool:
        mask = np.where(mask, 0, -np.inf)
    mask = np.zeros(shape) + (0 if mask is None else mask.astype(float))
    mask += np.where(np.tri(*shape[-2:]), 0, -np.inf) if causal else 0
    name, arguments = "scaled_dot_product_attention", (query, key, value, mask)
    return _by_torch(name, query.dtype, *arguments, scale=scale, enable_gqa=query.ndim > 2)


def _heads(rng, heads, shared, queries, keys, depth, dtype="f4", layout="contiguous"):
    """The values have one sign, so no result is near zero."""
    value = laid_out(rng, values(rng, (*shared, keys, depth + 1), dtype, 1, 2), layout)
    shapes = (*heads, queries, depth), (*shared, keys, depth)
    return *(terms(rng, shape, dtype, layout) for shape in shapes), value


def _attention_samples(rng):
    mask = rng.random((5, 7)) < [[0], [0.3], [0.6], [0.9], [1]]
    return [
        Call(*_heads(rng, (1, 4), (1, 2), 101, 131, 24), causal=True),
        Call(*_heads(rng, (), (), 5, 7, 8, "f2"), mask, scale=0.5),
    ]


def _some_attention(rng):
    queries, keys, depth = (n or 1 for n in _sides(rng, 3))
    heads = pick(rng, [((), ()), ((3,), (3,)), ((2, 6), (2, 2))])
    added = _drawn(rng, (*heads[0][1:], pick(rng, [1, queries]), keys))
    mask = pick(rng, [None, added, np.asarray(added > 0)])
    tensors = _heads(rng, *heads, queries, keys, depth, pick(rng, FLOATS), None)
    return Call(*tensors, mask, bool(rng.integers(2)))


def _invalid_attentions():
    x = _ones(3, 4, 5)
    yield Invalid(Call(x, x[..., :4], x), ValueError, "key has shape")
    yield Invalid(Call(x, x[:2], x[:2]), ValueError, "key has 2 heads")
    yield Invalid(Call(x, x, x[:, :3]), ValueError, "value has shape")
    yield Invalid(Call(x, x, x, x[None]), ValueError, "mask has shape")


def _rotated(x, cos, sin, interleaved=False):
    wide, cos, sin = (each.astype(float) for each in (x, cos, sin))
    if interleaved:
        turned = np.stack([-wide[..., 1::2], wide[..., ::2]], -1).reshape(x.shape)
    else:
        first, second = np.split(wide, 2, -1)
        turned = np.concatenate([-second, first], -1)
    return (wide * cos + turned * sin).astype(x.dtype.name)


def _some_rotation(rng):
    rows, heads, pairs = _sides(rng, 3, _SIDES[:8])
    tables = (_drawn(rng, (rows, 1, 2 * pairs)) for _ in range(2))
    return Call(_drawn(rng, (2, rows, heads, 2 * pairs)), *tables, bool(rng.integers(2)))


def _invalid_rotations():
    yield Invalid(Call(_ones(3), _ones(3), _ones(3)), ValueError, "even length")
    yield Invalid(Call(_ones(4), _ones(4), _ones(2)), ValueError, "sin has shape")


_RECORDS = [
    Record("matmul", _multiplied, _matmul_samples, _some_matmul, _invalid_matmuls),
    Record(
        "quantised_matmul",
        _dequantised,
        lambda rng: [
            _quantised_call(rng, 9, 9, 32, 70, "u1"),
            _quantised_call(rng, 1, 2, 6, 5, "i1"),
        ],
        _some_quantised,
        _invalid_quantised,
    ),
    Record(
        "solve_triangular",
        _solved,
        lambda rng: [
            Call(*_system(rng, (2,), 37, (37, 21)), lower=True),
            Call(*_system(rng, (), 7, (7,)), unit_diagonal=True),
        ],
        _some_system,
        _invalid_systems,
        _close,
    ),
    Record(
        "convolution",
        _convolved,
        _convolution_samples,
        lambda rng: _some_convolution(rng, False),
        _invalid_convolutions,
    ),
    Record(
        "transposed_convolution",
        _transposed,
        _transposed_samples,
        lambda rng: _some_convolution(rng, True),
        _invalid_convolutions,
    ),
    Record(
        "unfold",
        lambda x, *steps: _by_torch("unfold", x.dtype, x, *steps),
        lambda rng: [Call(terms(rng, (2, 2, 5, 21)), (2, 3), (2, 1), 1, (1, 2))],
        _some_unfold,
        _invalid_windows,
    ),
    Record(
        "max_pool",
        _max_pooled,
        lambda rng: [Call(terms(rng, (1, 2, 6, 38)), 3, 2, 1, 1, True)],
        lambda rng: _some_pool(rng, False),
        _invalid_pools,
    ),
    Record(
        "avg_pool",
        _averaged,
        lambda rng: [Call(terms(rng, (1, 2, 6, 38)), 3, 2, 1, True, False)],
        lambda rng: _some_pool(rng, True),
        _invalid_pools,
        lambda call, dtype: _close(call, np.dtype("f2" if dtype.itemsize == 2 else "f4")),
    ),
    Record(
        "upsample_nearest",
        _upsampled,
        lambda rng: [Call(terms(rng, (1, 2, 7, 9)), (5, 37))],
        _some_upsampling,
        lambda: [Invalid(Call(_ones(1, 1, 0), 2), ValueError, "no nearest cell")],
    ),
    Record(
        "attention", _attended, _attention_samples, _some_attention, _invalid_attentions, _close
    ),
    Record(
        "rotary_embedding",
        _rotated,
        lambda rng: [
            Call(terms(rng, (3, 2, 38)), terms(rng, (3, 1, 38)), terms(rng, 38), interleaved)
            for interleaved in (False, True)
        ],
        _some_rotation,
        _invalid_rotations,
    ),
]
RECORDS = [replace(record, costly=True) for record in _RECORDS]
