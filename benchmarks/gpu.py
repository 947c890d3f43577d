"""Run the hardware tests, and then time Opsmith on an NVIDIA GPU against PyTorch and CuPy.

This file cannot be called cuda.py, which would hide NVIDIA's package of that name.
"""

import argparse
import importlib.util
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import loops
import nests
import torch
from torch.nn import functional

import opsmith

SIZES = {"medium": (1024, 1024), "large": (8192, 8192)}


class Case(NamedTuple):
    name: str
    arguments: tuple
    opsmith: Callable
    pytorch: Callable
    cupy: Callable | None = None
    """It takes the module first."""
    streams: bool = False
    """Whether it reads and writes each byte once, so that a copy sets its limit."""


def cases(rows, columns, device):
    random = partial(torch.rand, device=device)
    a, b, weight, bias = random(rows, columns), random(rows, columns), *random(2, columns)
    rgb, alpha = ((random(rows, columns, n) * 256).to(torch.uint8) for n in (3, 1))
    tensors = [random(rows // 16, columns) for _ in range(16)]
    for name, peer in (("sum", torch.sum), ("max", torch.amax)):
        for axis in (None, 0, 1):
            yield Case(
                f"{name}, axis {axis}",
                (a,),
                partial(getattr(opsmith, name), axis=axis),
                partial(peer, dim=(0, 1) if axis is None else axis),
                lambda cp, x, name=name, axis=axis: getattr(cp, name)(x, axis),
                streams=True,
            )
    for density in (0.01, 0.5):
        operators = opsmith.nonzero, torch.nonzero, lambda cp, x: cp.argwhere(x)
        yield Case(f"nonzero, {density:.0%}", (a * (b < density),), *operators)
    yield Case(
        "premultiply_alpha",
        (rgb, alpha),
        opsmith.premultiply_alpha,
        lambda x, y: (x.int() * y // 255).to(torch.uint8),
        lambda cp, x, y: (x.astype(cp.uint16) * y // 255).astype(cp.uint8),
        streams=True,
    )
    yield Case(
        "foreach.div",
        (tensors, 1.2),
        opsmith.foreach.div,
        torch._foreach_div,
        lambda cp, xs, y: [x / y for x in xs],
        streams=True,
    )
    yield from fused(a, b, weight, bias)
    square = a[:2048, :2048].contiguous()
    products = opsmith.kernel(nests.matmul), torch.matmul, lambda cp, x, y: x @ y
    yield Case("matmul", (square, square), *products)


def fused(a, b, weight, bias):
    def case(name, arguments, *peers):
        return Case(name, arguments, opsmith.kernel(getattr(loops, name)), *peers)

    def smoothstep(t):
        return t * t * (3 - 2 * t)

    def softmax(cp, x):
        e = cp.exp(x - x.max(1, keepdims=True))
        return e / e.sum(1, keepdims=True)

    yield case(
        "scale_and_shift",
        (a, weight, bias),
        lambda x, w, c: x * w + c,
        lambda cp, x, w, c: x * w + c,
    )
    yield case(
        "smoothstep",
        (a,),
        lambda x: smoothstep(x.clamp(0, 1)),
        lambda cp, x: smoothstep(x.clip(0, 1)),
    )
    yield case("gelu", (a,), partial(functional.gelu, approximate="tanh"))
    yield case(
        "swiglu",
        (a, b),
        lambda x, y: functional.silu(x) * y,
        lambda cp, x, y: x / (1 + cp.exp(-x)) * y,
    )
    yield case("row_cosine", (a, b), functional.cosine_similarity)
    yield case("softmax", (a,), partial(torch.softmax, dim=1), softmax)
    yield case(
        "layer_norm", (a, weight, bias), lambda x, w, c: functional.layer_norm(x, w.shape, w, c)
    )
    yield case("rms_norm", (a, weight), lambda x, w: functional.rms_norm(x, w.shape, w, 1e-5))


def seconds(call, repeats=50):
    """The median over some rounds of calls back to back, so the slower of host and device."""
    rounds = []
    for _ in range(8):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - start) / repeats)
    return statistics.median(rounds[1:])


def size_of(value):
    if isinstance(value, list | tuple):
        return sum(map(size_of, value))
    return getattr(value, "nbytes", 0)


def in_cupy(cupy, value):
    if isinstance(value, list | tuple):
        return [in_cupy(cupy, item) for item in value]
    return cupy.from_dlpack(value) if isinstance(value, torch.Tensor) else value


def measure(case, cupy):
    """The bytes that it reads and writes, and each contestant's time."""
    result = case.opsmith(*case.arguments)
    torch.testing.assert_close(result, case.pytorch(*case.arguments), rtol=1e-3, atol=1e-4)
    torch.compiler.reset()
    contestants = case.opsmith, case.pytorch, torch.compile(lambda *x: case.pytorch(*x))
    times = [seconds(partial(each, *case.arguments)) for each in contestants]
    if cupy and case.cupy:
        times.append(seconds(partial(case.cupy, cupy, *in_cupy(cupy, case.arguments))))
    return size_of([result, case.arguments]), times


def main():
    if not torch.cuda.is_available():
        print("PyTorch finds no NVIDIA GPU, so there is nothing to measure.")
        return
    cupy = importlib.import_module("cupy") if importlib.util.find_spec("cupy") else None
    source = torch.empty(1 << 26, device="cuda")
    bandwidth = 2 * source.nbytes / seconds(partial(torch.empty_like(source).copy_, source))
    print(f"{torch.cuda.get_device_name()}, copying {bandwidth / 1e9:.0f} GB/s. Times in us.\n")
    print(
        "| case | size | Opsmith | PyTorch | torch.compile | CuPy | speed-up | of a copy's rate |"
    )
    print("| --- " * 8 + "|")
    ratios = []
    for size, shape in SIZES.items():
        for case in cases(*shape, "cuda"):
            moved, times = measure(case, cupy)
            ratios.append(times[1] / times[0])
            shown = [*(f"{each * 1e6:.1f}" for each in times), ""][:4]
            share = f"{moved / times[0] / bandwidth:.0%}" if case.streams else ""
            print("|", " | ".join([case.name, size, *shown, f"{ratios[-1]:.2f}", share]), "|")
    mean = statistics.geometric_mean(ratios)
    print(f"\nAgainst eager PyTorch: geometric mean {mean:.2f}x, worst {min(ratios):.2f}x.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--no-tests", action="store_true", help="only measure")
    if not parser.parse_args().no_tests and torch.cuda.is_available():
        command = [sys.executable, "-m", "pytest", "-m", "gpu", "tests/cuda"]
        if status := subprocess.run(command, cwd=Path(__file__).parent.parent).returncode:
            sys.exit(status)
    main()
