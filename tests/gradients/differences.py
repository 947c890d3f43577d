"""Comparing derived gradients with finite differences."""

from functools import partial

import numpy as np

from opsmith.gradients import pullback

STEP = TOLERANCE = 1e-6


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def is_float(value):
    return isinstance(value, float) or (hasattr(value, "dtype") and value.dtype.kind == "f")


def moved(value, directions, step):
    if isinstance(value, tuple | list):
        return type(value)(moved(item, directions, step) for item in value)
    if not is_float(value):
        return value
    result = value + step * next(directions)
    return np.asarray(result) if isinstance(value, np.ndarray) else float(result)


def check(kernel, *arguments, wanted=None, seed=0, **keywords):
    """Each parameter's gradient must predict the change along two random directions."""
    random = np.random.default_rng(seed)
    kernel, forward = partial(kernel, **keywords), kernel
    wanted = wanted or tuple(any(map(is_float, leaves(each))) for each in arguments)
    results = leaves(kernel(*arguments))
    weights = [random.standard_normal(np.shape(x)) if is_float(x) else None for x in results]
    flags = (*wanted, *[False] * len(keywords))
    gradients = pullback(forward, (*arguments, *keywords.values()), weights, flags)[: len(wanted)]

    def loss(position, directions, step):
        changed = list(arguments)
        changed[position] = moved(arguments[position], iter(directions), step)
        pairs = zip(leaves(kernel(*changed)), weights, strict=True)
        return sum(np.sum(x * weight) for x, weight in pairs if weight is not None)

    for position, (argument, gradient) in enumerate(zip(arguments, gradients, strict=True)):
        if not wanted[position]:
            assert gradient is None
            continue
        assert type(gradient) is type(argument)
        pairs = [p for p in zip(leaves(argument), leaves(gradient), strict=True) if is_float(p[0])]
        assert all(np.shape(x) == np.shape(dx) for x, dx in pairs)
        for _ in range(2):
            directions = [random.standard_normal(np.shape(x)) for x, _ in pairs]
            terms = [dx * way for (_, dx), way in zip(pairs, directions, strict=True)]
            ends = loss(position, directions, STEP), loss(position, directions, -STEP)
            measured = (ends[0] - ends[1]) / (2 * STEP)
            scale = 1 + abs(ends[0]) + sum(np.abs(term).sum() for term in terms)
            error = abs(sum(map(np.sum, terms)) - measured)
            assert error <= TOLERANCE * scale, f"parameter {position} is off by {error}"
    return gradients
