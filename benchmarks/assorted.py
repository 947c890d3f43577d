"""Kernels from several fields, as their users write them. `outer` is as in loops.py."""

import math

import numpy as np

outer = range
f32 = np.float32
ZERO, ONE, TWO, FOUR, SIXTH = map(f32, (0, 1, 2, 4, 1 / 6))
RED, GREEN, BLUE = map(f32, (0.299, 0.587, 0.114))


def batched_matmul(a, b):
    c = np.zeros((a.shape[0], a.shape[1], b.shape[2]), a.dtype)
    for n in outer(a.shape[0]):
        for i in range(a.shape[1]):
            for k in range(a.shape[2]):
                for j in range(b.shape[2]):
                    c[n, i, j] += a[n, i, k] * b[n, k, j]
    return c


def covariance(x):
    n, m = x.shape
    c = np.empty((m, m), x.dtype)
    for i in outer(m):
        for j in range(m):
            total = ZERO
            for k in range(n):
                total += x[k, i] * x[k, j]
            c[i, j] = total / f32(n)
    return c


def mandelbrot(real, imaginary):
    steps = np.empty((len(imaginary), len(real)), np.int32)
    for i in outer(len(imaginary)):
        for j in range(len(real)):
            x, y, count = ZERO, ZERO, 0
            while count < 50 and x * x + y * y < FOUR:
                x, y = x * x - y * y + real[j], TWO * x * y + imaginary[i]
                count += 1
            steps[i, j] = count
    return steps


def diffusion_3d(a):
    n, m, p = a.shape
    grids = np.zeros((2, n, m, p), a.dtype)
    for i in outer(n):
        for j in range(m):
            for k in range(p):
                grids[0, i, j, k] = a[i, j, k]
    for t in range(4):
        old, new = grids[t % 2], grids[1 - t % 2]
        for i in outer(1, n - 1):
            for j in range(1, m - 1):
                for k in range(1, p - 1):
                    across = old[i - 1, j, k] + old[i + 1, j, k] + old[i, j - 1, k]
                    along = old[i, j + 1, k] + old[i, j, k - 1] + old[i, j, k + 1]
                    new[i, j, k] = SIXTH * (across + along)
    return grids


def column_totals(a):
    c = np.empty_like(a)
    for j in outer(a.shape[1]):
        total = ZERO
        for i in range(a.shape[0]):
            total += a[i, j]
            c[i, j] = total
    return c


def nearest_centre(points, centres):
    labels = np.empty(len(points), np.int64)
    for i in outer(len(points)):
        least, label = f32(np.inf), 0
        for j in range(len(centres)):
            square = ZERO
            for k in range(points.shape[1]):
                square += (points[i, k] - centres[j, k]) * (points[i, k] - centres[j, k])
            if square < least:
                least, label = square, j
        labels[i] = label
    return labels


def max_pool(x):
    y = np.empty((x.shape[0], x.shape[1] // 2, x.shape[2] // 2), x.dtype)
    for c in outer(y.shape[0]):
        for i in range(y.shape[1]):
            for j in range(y.shape[2]):
                best = x[c, 2 * i, 2 * j]
                for u in range(2):
                    for v in range(2):
                        best = max(best, x[c, 2 * i + u, 2 * j + v])
                y[c, i, j] = best
    return y


def segment_sum(rows, owners):
    c = np.zeros((len(rows) // 4 + 1, rows.shape[1]), rows.dtype)
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            c[owners[i], j] += rows[i, j]
    return c


def interpolate(table, places):
    c = np.empty_like(places)
    for i in outer(len(places)):
        cell = int(places[i])
        part = places[i] - f32(cell)
        c[i] = table[cell] * (ONE - part) + table[cell + 1] * part
    return c


def shortest_paths(lengths):
    n = len(lengths)
    d = np.empty_like(lengths)
    for i in outer(n):
        for j in range(n):
            d[i, j] = lengths[i, j]
    for k in range(n):
        for i in outer(n):
            for j in range(n):
                d[i, j] = min(d[i, j], d[i, k] + d[k, j])
    return d


def cholesky(a):
    n = len(a)
    c = np.zeros_like(a)
    for j in range(n):
        rest = a[j, j]
        for k in range(j):
            rest -= c[j, k] * c[j, k]
        c[j, j] = math.sqrt(rest)
        for i in outer(j + 1, n):
            part = a[i, j]
            for k in range(j):
                part -= c[i, k] * c[j, k]
            c[i, j] = part / c[j, j]
    return c


def grey(image):
    c = np.empty(image.shape[:2], np.uint8)
    for i in outer(image.shape[0]):
        for j in range(image.shape[1]):
            red, green, blue = f32(image[i, j, 0]), f32(image[i, j, 1]), f32(image[i, j, 2])
            c[i, j] = np.uint8(RED * red + GREEN * green + BLUE * blue)
    return c


def life(board):
    n, m = board.shape
    c = np.empty_like(board)
    for i in outer(n):
        for j in range(m):
            count = 0
            for u in range(-1, 2):
                for v in range(-1, 2):
                    count += board[(i + u) % n, (j + v) % m]
            c[i, j] = count == 3 or (count == 4 and board[i, j] == 1)
    return c


def cross_entropy(logits, labels):
    loss = np.empty(len(logits), logits.dtype)
    for i in outer(len(logits)):
        best = logits[i, 0]
        for j in range(logits.shape[1]):
            best = max(best, logits[i, j])
        total = ZERO
        for j in range(logits.shape[1]):
            total += math.exp(logits[i, j] - best)
        loss[i] = math.log(total) + best - logits[i, labels[i]]
    return loss
