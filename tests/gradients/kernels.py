"""Kernels as people write them."""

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


@opsmith.kernel
def layer_norm(x, weight, bias, eps=1e-5):
    y = output_tensor(x.shape, x.dtype)
    n = x.shape[-1]
    for i in grid(x.shape[:-1]):
        mean = 0.0
        for j in range(n):
            mean += x[i, j]
        mean /= n
        variance = 0.0
        for j in range(n):
            variance += (x[i, j] - mean) ** 2
        scale = rsqrt(variance / n + eps)
        for j in range(n):
            y[i, j] = (x[i, j] - mean) * scale * weight[j] + bias[j]
    return y


@opsmith.kernel
def gelu(x):
    y = output_tensor(x.shape, x.dtype)
    for i in grid(x.shape):
        v = x[i]
        y[i] = 0.5 * v * (1 + tanh(0.7978845608 * (v + 0.044715 * v**3)))
    return y


@opsmith.kernel
def matmul(a, b):
    c = output_tensor((a.shape[0], b.shape[1]), a.dtype)
    for i, j in grid(c.shape):
        for k in range(a.shape[1]):
            c[i, j] += a[i, k] * b[k, j]
    return c


@opsmith.kernel
def laplacian(x):
    y = output_tensor(x.shape, x.dtype)
    for i in range(1, x.shape[0] - 1):
        for j in range(1, x.shape[1] - 1):
            y[i, j] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1] - 4 * x[i, j]
    return y


@opsmith.kernel
def correlate(x, w):
    y = output_tensor((x.shape[0] - w.shape[0] + 1, x.shape[1] - w.shape[1] + 1), x.dtype)
    for i, j in grid(y.shape):
        total = 0.0
        for p, q in grid(w.shape):
            total += x[i + p, j + q] * w[p, q]
        y[i, j] = total
    return y


@opsmith.kernel
def embed(table, ids):
    y = output_tensor((len(ids), table.shape[1]), table.dtype)
    for i, j in grid(y.shape):
        y[i, j] = table[ids[i], j]
    return y


@opsmith.kernel
def potential(position, mass):
    total = 0.0
    for i, j in grid(len(mass), len(mass)):
        if i != j:
            total += mass[i] * mass[j] / abs(position[i] - position[j])
    return total


@opsmith.kernel
def attention(q, k, v):
    out = output_tensor((len(q), v.shape[1]), q.dtype)
    scores = allocate((len(k),), q.dtype)
    for i in range(len(q)):
        top = -1e30
        for j in range(len(k)):
            dot = 0.0
            for d in range(q.shape[1]):
                dot += q[i, d] * k[j, d]
            scores[j] = dot
            top = max(top, dot)
        total = 0.0
        for j in range(len(k)):
            scores[j] = exp(scores[j] - top)
            total += scores[j]
        for j, d in grid(v.shape):
            out[i, d] += scores[j] / total * v[j, d]
    return out


@opsmith.kernel
def scan(decay, x):
    y = output_tensor(x.shape, x.dtype)
    for i in range(len(x)):
        state = 0.0
        for t in range(x.shape[1]):
            state = decay[i, t] * state + x[i, t]
            y[i, t] = state
    return y


@opsmith.kernel
def recurrent(x, w):
    h = output_tensor((len(w),), x.dtype)
    for t in range(len(x)):
        new = allocate(h.shape, x.dtype)
        for i, j in grid(w.shape):
            new[i] += w[i, j] * h[j]
        for i in range(len(h)):
            h[i] = tanh(new[i] + x[t, i])
    return h


@opsmith.kernel
def solve_lower(a, b):
    x = output_tensor(b.shape, b.dtype)
    for i in range(len(b)):
        x[i] = b[i]
        for j in range(i):
            x[i] -= a[i, j] * x[j]
        x[i] /= 3 + a[i, i]
    return x


@opsmith.kernel
def column_maxima(x):
    y = output_tensor(x.shape[1:], x.dtype)
    for i, j in grid(x.shape):
        y[j] = max(y[j], x[i, j])
    return y


@opsmith.kernel
def newton(x):
    y = output_tensor(x.shape, x.dtype)
    for i in range(len(x)):
        square, root = x[i] ** 2 + 1, 1.0
        while abs(root * root - square) > 1e-14:
            root = (root + square / root) / 2
        y[i] = root
    return y


@opsmith.kernel
def median(x):
    order = allocate(x.shape, "int64")
    for i in range(len(x)):
        j = i
        while j > 0 and x[order[j - 1]] > x[i]:
            order[j] = order[j - 1]
            j -= 1
        order[j] = i
    return x[order[len(x) // 2]], order
