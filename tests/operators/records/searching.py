import numpy as np
from operators.inputs import (
    DTYPES,
    laid_out,
    pick,
    some_shape,
    sparse,
    with_specials,
)
from operators.record import Call, Invalid, Record


def _nonzero(x, as_tuple=False):
    rows = np.argwhere(x != 0).astype(np.int64)
    return tuple(rows.T) if as_tuple else rows


def _nonzero_samples(rng):
    return [
        *(Call(sparse(rng, (37, 67), "float32", density)) for density in (0, 0.02, 0.5, 1)),
        Call(sparse(rng, (1031,), bool, 0.3)),
        Call(sparse(rng, (5, 9, 13), "int16", 0.3).T, as_tuple=True),
    ]


def _some_nonzero(rng):
    rank, density = pick(rng, [0, 1, 1, 2, 2, 2, 3, 4, 5]), pick(rng, [0, 0.001, 0.05, 0.5, 1])
    x = with_specials(rng, sparse(rng, some_shape(rng, rank), pick(rng, DTYPES), density))
    return Call(laid_out(rng, x), as_tuple=bool(rank and rng.random() < 0.3))


def _invalid_nonzeros():
    yield Invalid(Call(np.array(3), as_tuple=True), ValueError, "x has no axes")
    yield Invalid(Call(np.ones(3, np.complex64)), TypeError, "x .*complex64")


RECORDS = [Record("nonzero", _nonzero, _nonzero_samples, _some_nonzero, _invalid_nonzeros)]
