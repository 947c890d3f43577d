"""Softmax over rows, written as plain loops and checked against NumPy."""

import numpy as np

import opsmith


@opsmith.kernel
def softmax(x):
    y = output_tensor(x.shape, x.dtype)
    rows, columns = x.shape
    for i in range(rows):
        largest = x[i, 0]
        for j in range(columns):
            largest = max(largest, x[i, j])
        total = 0.0
        for j in range(columns):
            y[i, j] = exp(x[i, j] - largest)
            total += y[i, j]
        for j in range(columns):
            y[i, j] /= total
    return y


x = np.random.default_rng(0).standard_normal((512, 1000), dtype=np.float32)
y = softmax(x)

powers = np.exp(x.astype(np.float64))
error = np.abs(y / (powers / powers.sum(axis=1, keepdims=True)) - 1).max()
print(f"softmax of {x.shape} {x.dtype}: within {error:.1e} of NumPy in float64, relatively\n")
assert error < 1e-5
print(softmax.explain(x))
