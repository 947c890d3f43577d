"""Peak resident memory beyond a call's inputs and results, each case in a process of its own."""

import resource
import subprocess
import sys

import loops
import numpy as np

import opsmith

SIDE = 8192
MIB = 1 << 20


def cases():
    """A name, a function, its arguments, and the bytes allowed. The tensors are not yet touched."""

    def tensor(*shape, dtype=np.float32):
        return np.empty(shape, dtype)

    x, row = tensor(SIDE, SIDE), tensor(SIDE)
    partials = max(x.nbytes // 100, MIB)
    yield "kernel add", opsmith.kernel(loops.add), (x, tensor(SIDE, SIDE)), 0
    yield "kernel jacobi", opsmith.kernel(loops.jacobi), (x,), 0
    yield "kernel row_sum", opsmith.kernel(loops.row_sum), (x,), partials
    yield "kernel softmax", opsmith.kernel(loops.softmax), (x,), partials
    yield "kernel layer_norm", opsmith.kernel(loops.layer_norm), (x, row, row), partials
    for axis in (None, 0, 1):
        yield f"sum, axis {axis}", opsmith.sum, (x, axis), partials
    yield "sum of a tall tensor, axis 0", opsmith.sum, (x.reshape(-1, 64), 0), partials
    yield "max, transposed, axes (0, 2)", opsmith.max, (x.reshape(512, 256, -1).T, (0, 2)), partials
    yield "nonzero", opsmith.nonzero, (x,), x.size // 8
    yield "nonzero, transposed", opsmith.nonzero, (x.T,), x.size // 8
    rgba = tensor(SIDE, SIDE, 4, dtype=np.uint8)
    views = rgba[..., :3], rgba[..., 3]
    yield "premultiply_alpha of RGBA", opsmith.premultiply_alpha, views, 0
    yield "premultiply_alpha in place", opsmith.premultiply_alpha, (*views, "down", views[0]), 0
    parts = list(x.reshape(64, -1))
    yield "foreach.div", opsmith.foreach.div, (parts, 1.2), 0
    yield "foreach.div in place", opsmith.foreach.div, (parts, 1.2, parts), 0


def arrays(value):
    if isinstance(value, list | tuple):
        return [array for item in value for array in arrays(item)]
    return [value] if isinstance(value, np.ndarray) else []


def peak():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def measure(function, arguments):
    """Inputs are filled after compiling, so that they, not the compiler, set the peak so far."""
    function.rehearse(*arguments)
    for array in (inputs := arrays(arguments)):
        array[...] = 0
        array[::16] = 1
    before = peak()
    results = arrays(function(*arguments))
    new = [result for result in results if not any(result is x for x in inputs)]
    return peak() - before - sum(result.nbytes for result in new)


def main():
    print("| case, on 256 MiB | extra MiB | allowed MiB |\n| --- | ---: | ---: |")
    for number, (name, _, _, allowed) in enumerate(cases()):
        extra = max(int(subprocess.check_output([sys.executable, __file__, str(number)])), 0)
        print(f"| {name} | {extra / MIB:.1f} | {allowed / MIB:.1f} |", flush=True)
    print("\nThreads' stacks and the rounding of results to pages count as extra.\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(measure(*list(cases())[int(sys.argv[1])][1:3]))
    else:
        main()
