"""One kernel for each way of mapping loops to a GPU."""

import opsmith


@opsmith.kernel
def axpy(a, x, y):
    out = output_tensor(x.shape, x.dtype)
    for i in grid(x.shape):
        out[i] = a * x[i] + y[i]
    return out


@opsmith.kernel
def softmax(a):
    out = output_tensor(a.shape, a.dtype)
    for i in range(len(a)):
        best, total = a[i, 0], 0.0
        for x in a[i]:
            best = max(best, x)
        for j in range(a.shape[1]):
            out[i, j] = exp(a[i, j] - best)
            total += out[i, j]
        for j in range(a.shape[1]):
            out[i, -1 - j] /= total
    return out


@opsmith.kernel
def matmul(a, b):
    out = output_tensor((len(a), b.shape[1]), a.dtype)
    for i, j, k in grid((*out.shape, len(b))):
        out[i, j] += a[i, k] * b[k, j]
    return out


@opsmith.kernel
def gather(table, keys):
    out = output_tensor(keys.shape, table.dtype)
    for i in grid(keys.shape):
        out[i] = table[keys[i]]
    return out


@opsmith.kernel
def histogram(keys, bins):
    counts = output_tensor((bins,), int32)
    for i in grid(keys.shape):
        counts[keys[i]] += 1
    return counts


@opsmith.kernel
def normalise(x):
    total = 0.0
    for i in grid(x.shape):
        total += x[i]
    for i in grid(x.shape):
        x[i] /= total
    return x, total
