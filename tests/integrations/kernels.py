"""Kernels that the frameworks' tests share, so that each variant compiles once."""

import sys

import opsmith


@opsmith.kernel
def square_plus(a, b, k=1.0):
    if a.shape != b.shape:
        raise ValueError(f"shapes {a.shape} and {b.shape} differ")
    out = output_tensor(a.shape, a.dtype)
    for i in grid(a.shape):
        out[i] = a[i] * a[i] + b[i] * k
    return out


@opsmith.kernel
def differences(x):
    """Two tensors, of which one is shorter than x, and a number."""
    steps, signs = output_tensor(len(x) - 1, x.dtype), output_tensor(len(x), "int32")
    total = 0.0
    for i in range(len(steps)):
        steps[i] = x[i + 1] - x[i]
        signs[i] = x[i] > 0
        total += x[i] * x[i]
    return steps, (signs, total)


@opsmith.kernel
def double_in_place(x, source):
    for i in range(len(x)):
        x[i] = 2 * source[i]
    return x


def runs_natively(call):
    """Whether the second such call runs no Python but `call` itself."""
    call()
    frames = []
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
    try:
        call()
    finally:
        sys.setprofile(None)
    return len(frames) == 1
