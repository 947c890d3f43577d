"""Kernels inside PyTorch and Dask: the cost of a call, of a gradient, and of a lazy reduction."""

import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from worker import seconds

import opsmith

ROUNDS = 3


@opsmith.kernel
def add(a, b):
    c = output_tensor(a.shape, a.dtype)
    for i in grid(a.shape):
        c[i] = a[i] + b[i]
    return c


@opsmith.kernel
def swiglu(gate, x):
    y = output_tensor(x.shape, x.dtype)
    for i in grid(x.shape):
        y[i] = gate[i] * sigmoid(gate[i]) * x[i]
    return y


@opsmith.kernel
def focal_loss(logits, targets):
    total = 0.0
    for i in grid(logits.shape):
        z = logits[i] * (2 * targets[i] - 1)
        miss = sigmoid(-z)
        total += miss * miss * (max(-z, 0) + log1p(exp(-abs(z))))
    return total


@opsmith.kernel
def add_rms_norm(x, residual):
    y = output_tensor(x.shape, x.dtype)
    for i in range(x.shape[0]):
        squares = 0.0
        for j in range(x.shape[1]):
            squares += (x[i, j] + residual[i, j]) ** 2
        scale = rsqrt(squares / x.shape[1] + 1e-6)
        for j in range(x.shape[1]):
            y[i, j] = (x[i, j] + residual[i, j]) * scale
    return y


def in_pytorch():
    import torch.nn.functional as F

    def focal(logits, targets):
        z = logits * (2 * targets - 1)
        return ((-z).sigmoid().square() * F.softplus(-z)).sum()

    return {
        "swiglu": lambda gate, x: F.silu(gate) * x,
        "focal_loss": focal,
        "add_rms_norm": lambda x, residual: F.rms_norm(x + residual, x.shape[1:], eps=1e-6),
    }


def table(title, header, rows):
    print(f"{title}\n\n| {' | '.join(header)} |\n| --- |{' ---: |' * (len(header) - 1)}")
    for name, *cells in rows:
        print(f"| {name} | {' | '.join(f'{cell:.2f}' for cell in cells)} |", flush=True)
    print()


def alternately(*calls):
    """The best of some rounds for each call, in microseconds."""
    rounds = [[seconds(call) for call in calls] for _ in range(ROUNDS)]
    return [min(times) * 1e6 for times in zip(*rounds, strict=True)]


def tiny_calls():
    import torch

    x, array = torch.ones(4, 4), np.ones((4, 4), np.float32)
    for name, call in {
        "add": lambda: add(x, x),
        "sum, axis 1": lambda: opsmith.sum(x, 1),
        # What PyTorch itself takes to make a tensor and free it.
        "torch.empty": lambda: torch.empty((4, 4)),
        "torch.from_numpy": lambda: torch.from_numpy(array),
    }.items():
        call()
        ours, theirs = alternately(call, lambda: torch.add(x, x))
        yield name, ours, theirs, ours / theirs


def large_calls():
    import torch

    for n in (1023, 4099):
        a = np.random.default_rng(0).random((n, n), np.float32)
        t = torch.from_numpy(a)
        for name, call in {"add": lambda x: add(x, x), "sum": lambda x: opsmith.sum(x, 0)}.items():
            assert np.array_equal(call(a), call(t))
            arrays, tensors = alternately(*(lambda x=x, call=call: call(x) for x in (a, t)))
            yield f"{name}, {n} x {n}", arrays, tensors, tensors / arrays


def updates():
    import torch

    for length in (5, 1031, 16_411):
        weights = [torch.nn.Parameter(torch.zeros(length)) for _ in range(64)]
        steps = [torch.ones(length) for _ in weights]
        calls = [
            partial(add_, weights, steps) for add_ in (opsmith.foreach.add_, torch._foreach_add_)
        ]
        with torch.no_grad():
            assert all(map(torch.equal, calls[0](), steps))
            ours, theirs = alternately(*calls)
        yield f"64 of {length}", ours, theirs, theirs / ours


def training_steps(contestant):
    """Microseconds for each case's forward and backward pass. It has a process to itself."""
    import torch

    times = {}
    for name, eager in in_pytorch().items():
        for shape in [(255, 1023), (4095, 2047)]:
            torch.manual_seed(0)
            has_labels = name == "focal_loss"
            second = torch.rand(shape).round() if has_labels else torch.randn(shape)
            inputs = torch.randn(shape, requires_grad=True), second.requires_grad_(not has_labels)
            cotangent = torch.randn_like(eager(*inputs))

            def step(function, inputs=inputs, cotangent=cotangent):
                y = function(*inputs)
                return y, torch.autograd.grad(y, [x for x in inputs if x.requires_grad], cotangent)

            function = globals()[name] if contestant == "opsmith" else eager
            if contestant == "compile":
                function = torch.compile(eager, fullgraph=True, dynamic=False)
            torch.testing.assert_close(step(function), step(eager), rtol=1e-3, atol=1e-4)
            (times[f"{name}, {shape[0]} x {shape[1]}"],) = alternately(lambda f=function: step(f))
    return times


def gradients():
    eager, compiled, ours = (
        json.loads(subprocess.check_output([sys.executable, __file__, contestant]))
        for contestant in ("eager", "compile", "opsmith")
    )
    for name, time_taken in ours.items():
        times = eager[name], compiled[name]
        yield name, *times, time_taken, *(each / time_taken for each in times)


def peak_megabytes():
    """From Linux. `getrusage` would count the peak of the process that started this one."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def dask_reductions():
    import dask.array as da
    from distributed import Client, wait

    def compared(place, x):
        for name, axis in [("sum", None), ("sum", 0), ("mean", 1), ("max", 0)]:
            pair = [
                lambda m=m, n=name, a=axis: getattr(m, n)(x, a).compute() for m in (da, opsmith)
            ]
            np.testing.assert_allclose(*(call() for call in pair), rtol=1e-4)
            theirs, ours = (microseconds / 1e3 for microseconds in alternately(*pair))
            yield f"{name}, axis {axis}, {place}", theirs, ours, theirs / ours

    def data(rows):
        return da.ones((rows, 8191), dtype=np.float32, chunks=(1024, -1))

    header = ["case", "dask.array ms", "Opsmith ms", "ratio"]
    stored = data(16384).map_blocks(np.copy)
    rows = list(compared("threads", stored.persist()))
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, memory_limit="1GB", **loopback) as client:
        large = data(16 * 16384).map_blocks(np.copy)
        assert opsmith.mean(large).compute() == 1
        peak = max(client.run(peak_megabytes).values())
        wait(stored := stored.persist())
        rows += compared("2 workers", stored)
    table("Dask: 537 MB of float32 in memory, in blocks of 34 MB", header, rows)
    header = ["case", "data MB", "block MB", "worker's peak MB"]
    row = "mean, 2 workers", large.nbytes / 1e6, large.blocks[0].nbytes / 1e6, peak
    table("Dask: data that is made block by block", header, [row])


def main():
    header = ["case", "µs", "torch.add µs", "times torch.add"]
    table("Calls on 4 x 4 PyTorch tensors", header, tiny_calls())
    table("Large calls", ["case", "NumPy µs", "PyTorch µs", "times NumPy"], large_calls())
    table("foreach.add_ on parameters", ["case", "Opsmith µs", "PyTorch µs", "ratio"], updates())
    header = ["case", "eager µs", "torch.compile µs", "Opsmith µs", "over eager", "over compile"]
    table("Forward and backward in PyTorch, float32", header, gradients())
    dask_reductions()


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(training_steps(sys.argv[1])))
    else:
        main()
