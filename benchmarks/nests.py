"""Deeper nests, in the order that a textbook gives. `outer` is as in loops.py."""

import math

import numpy as np

outer = range
f32 = np.float32
ZERO, ONE, SOFTENING, DECAY, QUARTER, SEVENTH = map(f32, (0, 1, 0.01, 0.9, 0.25, 1 / 7))


def matmul(a, b):
    c = np.empty((a.shape[0], b.shape[1]), a.dtype)
    for i in outer(a.shape[0]):
        for j in range(b.shape[1]):
            total = ZERO
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total
    return c


def convolution(x, w):
    filters, channels, rows, columns = w.shape
    height, width = x.shape[1] - rows + 1, x.shape[2] - columns + 1
    y = np.empty((filters, height, width), x.dtype)
    for f in outer(filters):
        for i in range(height):
            for j in range(width):
                total = ZERO
                for c in range(channels):
                    for u in range(rows):
                        for v in range(columns):
                            total += x[c, i + u, j + v] * w[f, c, u, v]
                y[f, i, j] = total
    return y


def attention(q, k, v):
    heads, length, depth = q.shape
    y = np.empty_like(q)
    scale = ONE / f32(math.sqrt(depth))
    for h in outer(heads):
        for i in range(length):
            scores = np.empty(length, q.dtype)
            for j in range(length):
                dot = ZERO
                for d in range(depth):
                    dot += q[h, i, d] * k[h, j, d]
                scores[j] = dot * scale
            best = scores[0]
            for j in range(length):
                best = max(best, scores[j])
            total = ZERO
            for j in range(length):
                scores[j] = math.exp(scores[j] - best)
                total += scores[j]
            for d in range(depth):
                mixed = ZERO
                for j in range(length):
                    mixed += scores[j] * v[h, j, d]
                y[h, i, d] = mixed / total
    return y


def distances(a, b):
    c = np.empty((a.shape[0], b.shape[0]), a.dtype)
    for i in outer(a.shape[0]):
        for j in range(b.shape[0]):
            total = ZERO
            for k in range(a.shape[1]):
                gap = a[i, k] - b[j, k]
                total += gap * gap
            c[i, j] = math.sqrt(total)
    return c


def transpose(a):
    c = np.empty((a.shape[1], a.shape[0]), a.dtype)
    for i in outer(a.shape[0]):
        for j in range(a.shape[1]):
            c[j, i] = a[i, j]
    return c


def heat(a):
    n, m = a.shape
    now, then = np.empty_like(a), np.zeros_like(a)
    for i in outer(n):
        for j in range(m):
            now[i, j] = a[i, j]
    for _ in range(4):
        for i in outer(1, n - 1):
            for j in range(1, m - 1):
                then[i, j] = QUARTER * (
                    now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1]
                )
        for i in outer(1, n - 1):
            for j in range(1, m - 1):
                now[i, j] = QUARTER * (
                    then[i - 1, j] + then[i + 1, j] + then[i, j - 1] + then[i, j + 1]
                )
    return now


def moving_average(a):
    c = np.empty_like(a)
    for i in outer(a.shape[0]):
        level = ZERO
        for t in range(a.shape[1]):
            level = DECAY * level + (ONE - DECAY) * a[i, t]
            c[i, t] = level
    return c


def standardise_columns(a):
    n, m = a.shape
    c = np.empty_like(a)
    for j in outer(m):
        total = ZERO
        for i in range(n):
            total += a[i, j]
        mean, spread = total / f32(n), ZERO
        for i in range(n):
            spread += (a[i, j] - mean) * (a[i, j] - mean)
        scale = ONE / math.sqrt(spread / f32(n))
        for i in range(n):
            c[i, j] = (a[i, j] - mean) * scale
    return c


def embedding_bag(table, bags):
    c = np.empty((bags.shape[0], table.shape[1]), table.dtype)
    for i in outer(bags.shape[0]):
        for d in range(table.shape[1]):
            total = ZERO
            for k in range(bags.shape[1]):
                total += table[bags[i, k], d]
            c[i, d] = total
    return c


def histogram(image):
    counts = np.zeros(256, np.int64)
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            counts[image[i, j]] += 1
    return counts


def n_body(position, mass):
    force = np.empty_like(position)
    for i in outer(position.shape[0]):
        fx, fy, fz = ZERO, ZERO, ZERO
        for j in range(position.shape[0]):
            dx = position[j, 0] - position[i, 0]
            dy = position[j, 1] - position[i, 1]
            dz = position[j, 2] - position[i, 2]
            square = dx * dx + dy * dy + dz * dz + SOFTENING
            pull = mass[j] / (square * math.sqrt(square))
            fx += pull * dx
            fy += pull * dy
            fz += pull * dz
        force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz
    return force


def lu(a):
    n = a.shape[0]
    c = np.empty_like(a)
    for i in outer(n):
        for j in range(n):
            c[i, j] = a[i, j]
    for k in range(n):
        for i in outer(k + 1, n):
            c[i, k] /= c[k, k]
            for j in range(k + 1, n):
                c[i, j] -= c[i, k] * c[k, j]
    return c


def triangular_solve(lower, b):
    x = np.empty_like(b)
    for j in outer(b.shape[1]):
        for i in range(b.shape[0]):
            rest = b[i, j]
            for k in range(i):
                rest -= lower[i, k] * x[k, j]
            x[i, j] = rest / lower[i, i]
    return x


def separable_blur(a):
    n, m = a.shape
    across, c = np.empty((n, m - 2), a.dtype), np.empty((n - 2, m - 2), a.dtype)
    for i in outer(n):
        for j in range(m - 2):
            across[i, j] = a[i, j] + a[i, j + 1] + a[i, j + 2]
    for i in outer(n - 2):
        for j in range(m - 2):
            c[i, j] = across[i, j] + across[i + 1, j] + across[i + 2, j]
    return c
