"""The cost of a call, on inputs so small that nothing else counts."""

import loops
import numpy as np
from worker import seconds

import opsmith
from opsmith.mindspore import Tensor, ops


def rows():
    """A name, then the call through NumPy, Opsmith, MindSpore's spelling and Numba, or None."""
    import numba

    a = np.arange(16, dtype=np.float32).reshape(4, 4) % 3
    t, add, jitted = Tensor(a), opsmith.kernel(loops.add), numba.njit(loops.add)
    custom = ops.Custom(add)
    yield "add", lambda: a + a, lambda: add(a, a), lambda: custom(t, t), lambda: jitted(a, a)
    for name in ("sum", "mean", "prod", "max", "any"):
        yield reduction(name, a, None)
        yield reduction(name, a, 1)
    yield "nonzero", lambda: a.nonzero(), lambda: opsmith.nonzero(a), lambda: ops.nonzero(t), None
    rgb, alpha = np.full((4, 4, 3), 200, np.uint8), np.full((4, 4, 1), 130, np.uint8)
    yield (
        "premultiply_alpha",
        lambda: (np.multiply(rgb, alpha, dtype=np.uint16) // 255).astype(np.uint8),
        lambda: opsmith.premultiply_alpha(rgb, alpha),
        None,
        None,
    )
    pair = [a, a.copy()]
    yield (
        "foreach.div of two",
        lambda: [x / 1.2 for x in pair],
        lambda: opsmith.foreach.div(pair, 1.2),
        None,
        None,
    )


def reduction(name, a, axis):
    method, ours, t = getattr(a, name), getattr(opsmith, name), Tensor(a)
    op, axes = getattr(ops, f"Reduce{name.capitalize()}")(), () if axis is None else axis
    label = f"{name}, axis {axis}"
    return label, lambda: method(axis), lambda: ours(a, axis), lambda: op(t, axes), None


def microseconds(call):
    if call is None:
        return ""
    call()
    return f"{min(seconds(call) for _ in range(3)) * 1e6:.2f}"


def main():
    print("| call on 4x4 | NumPy µs | Opsmith µs | through `ops` µs | Numba µs |")
    print("| --- |" + " ---: |" * 4)
    for name, *calls in rows():
        print(f"| {name} | {' | '.join(map(microseconds, calls))} |", flush=True)
    print()


if __name__ == "__main__":
    main()
