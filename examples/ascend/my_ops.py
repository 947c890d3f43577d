"""A kernel of your own, declared as the operator aclnnNormalizeRows."""

import opsmith
from opsmith.language import Output
from opsmith.operators.aclnn import DOUBLE, aclnn, output, tensor


@opsmith.kernel
def normalize_rows(x, eps, out: Output):
    if out.shape != x.shape:
        raise ValueError(f"out has shape {out.shape}, but x has {x.shape}")
    for row in grid(x.shape[:-1]):
        total = 0.0
        for value in x[row]:
            total += value * value
        for column in range(x.shape[-1]):
            out[row, column] = x[row, column] / sqrt(total + eps)


aclnn(
    "NormalizeRows",
    normalize_rows,
    x=tensor("float16", "float32"),
    eps=DOUBLE,
    out=output(like="x"),
)
