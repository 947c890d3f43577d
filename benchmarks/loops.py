"""The kernels that Opsmith and Numba both compile, from this one source.

`outer` is `range`, except for Numba's parallel runs, which make it `prange`. Constants are float32
because Numba would otherwise compute in float64.
"""

import math

import numpy as np

outer = range
f32 = np.float32
ZERO, HALF, ONE, EPSILON = f32(0), f32(0.5), f32(1), f32(1e-5)
GELU_SCALE, GELU_CUBIC, SLOPE, FIFTH = f32(0.7978845608), f32(0.044715), f32(0.01), f32(0.2)
SIXTEENTH, TWO, FOUR, THREE = f32(1 / 16), f32(2), f32(4), f32(3)


def add(a, b):
    c = np.empty_like(a)
    for i in outer(a.shape[0]):
        for j in range(a.shape[1]):
            c[i, j] = a[i, j] + b[i, j]
    return c


def scale_and_shift(a, weight, bias):
    c = np.empty_like(a)
    for i in outer(a.shape[0]):
        for j in range(a.shape[1]):
            c[i, j] = a[i, j] * weight[j] + bias[j]
    return c


def smoothstep(a):
    c = np.empty_like(a)
    for i in outer(a.shape[0]):
        for j in range(a.shape[1]):
            t = min(max(a[i, j], ZERO), ONE)
            c[i, j] = t * t * (THREE - TWO * t)
    return c


def leaky_relu(a):
    c = np.empty_like(a)
    for i in outer(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] > ZERO:
                c[i, j] = a[i, j]
            else:
                c[i, j] = SLOPE * a[i, j]
    return c


def gelu(a):
    c = np.empty_like(a)
    for i in outer(a.shape[0]):
        for j in range(a.shape[1]):
            x = a[i, j]
            c[i, j] = HALF * x * (ONE + math.tanh(GELU_SCALE * (x + GELU_CUBIC * x * x * x)))
    return c


def swiglu(a, b):
    c = np.empty_like(a)
    for i in outer(a.shape[0]):
        for j in range(a.shape[1]):
            c[i, j] = a[i, j] / (ONE + math.exp(-a[i, j])) * b[i, j]
    return c


def row_sum(a):
    c = np.empty(a.shape[0], a.dtype)
    for i in outer(a.shape[0]):
        total = ZERO
        for j in range(a.shape[1]):
            total += a[i, j]
        c[i] = total
    return c


def row_max(a):
    c = np.empty(a.shape[0], a.dtype)
    for i in outer(a.shape[0]):
        best = a[i, 0]
        for j in range(a.shape[1]):
            best = max(best, a[i, j])
        c[i] = best
    return c


def row_cosine(a, b):
    c = np.empty(a.shape[0], a.dtype)
    for i in outer(a.shape[0]):
        dot, left, right = ZERO, ZERO, ZERO
        for j in range(a.shape[1]):
            dot += a[i, j] * b[i, j]
            left += a[i, j] * a[i, j]
            right += b[i, j] * b[i, j]
        c[i] = dot / math.sqrt(left * right)
    return c


def softmax(a):
    c = np.empty_like(a)
    for i in outer(a.shape[0]):
        best = a[i, 0]
        for j in range(a.shape[1]):
            best = max(best, a[i, j])
        total = ZERO
        for j in range(a.shape[1]):
            e = math.exp(a[i, j] - best)
            c[i, j] = e
            total += e
        for j in range(a.shape[1]):
            c[i, j] /= total
    return c


def layer_norm(a, weight, bias):
    c = np.empty_like(a)
    n = f32(a.shape[1])
    for i in outer(a.shape[0]):
        total = ZERO
        for j in range(a.shape[1]):
            total += a[i, j]
        mean = total / n
        spread = ZERO
        for j in range(a.shape[1]):
            spread += (a[i, j] - mean) * (a[i, j] - mean)
        scale = ONE / math.sqrt(spread / n + EPSILON)
        for j in range(a.shape[1]):
            c[i, j] = (a[i, j] - mean) * scale * weight[j] + bias[j]
    return c


def rms_norm(a, weight):
    c = np.empty_like(a)
    for i in outer(a.shape[0]):
        total = ZERO
        for j in range(a.shape[1]):
            total += a[i, j] * a[i, j]
        scale = ONE / math.sqrt(total / f32(a.shape[1]) + EPSILON)
        for j in range(a.shape[1]):
            c[i, j] = a[i, j] * scale * weight[j]
    return c


def jacobi(a):
    n, m = a.shape
    c = np.zeros_like(a)
    for i in outer(1, n - 1):
        for j in range(1, m - 1):
            c[i, j] = FIFTH * (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])
    return c


def blur(a):
    n, m = a.shape
    c = np.empty_like(a)
    for i in outer(n):
        up, down = max(i - 1, 0), min(i + 1, n - 1)
        for j in range(m):
            left, right = max(j - 1, 0), min(j + 1, m - 1)
            corners = a[up, left] + a[up, right] + a[down, left] + a[down, right]
            sides = a[up, j] + a[down, j] + a[i, left] + a[i, right]
            c[i, j] = (corners + TWO * sides + FOUR * a[i, j]) * SIXTEENTH
    return c
