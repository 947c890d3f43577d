"""The PTX, through NVIDIA's assembler."""

import importlib.metadata
import re
import subprocess

import numpy as np
import pytest
from cuda import kernels

import opsmith

M = np.ones((64, 64), np.float32)
RGB = np.ones((64, 64, 3), np.uint8)
LOADS, STORES = r"ld\.global(\.nc)?\.(v4\.b32|v2\.b64)", r"st\.global\.(v4\.b32|v2\.b64)"
CASES = {
    "axpy": (kernels.axpy, (2.0, M, M), [LOADS, STORES]),
    "softmax": (kernels.softmax, (M,), [LOADS, "shfl.sync", "bar.sync"]),
    "matmul": (kernels.matmul, (M, M), ["ld.shared", "st.shared", "fma.rn.f32"]),
    "sum": (opsmith.sum, (M,), [LOADS, "shfl.sync", "st.shared"]),
    "nonzero": (opsmith.nonzero, (M,), [LOADS, "popc"]),
    "premultiply": (opsmith.premultiply_alpha, (RGB, RGB[..., 0].copy()), [LOADS, STORES]),
    "div": (opsmith.foreach.div, ([M.astype("f2")], 3.0), [LOADS, STORES, "div.rn.f32"]),
    "histogram": (kernels.histogram, (RGB, 7), [r"(atom|red)\..*add\.u32"]),
}


def assemble(ptx, target, folder):
    """The sizes of the kernels' stacks and spills, in bytes."""
    try:
        files = importlib.metadata.files("nvidia-cuda-nvcc")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs ptxas, from nvidia-cuda-nvcc")
    (folder / "kernels.ptx").write_text(ptx)
    ptxas = next(file for file in files if file.name == "ptxas").locate()
    command = [ptxas, "--verbose", "--warning-as-error", f"--gpu-name={target}", "kernels.ptx"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return set(re.findall(r"(\d+) bytes (?:stack frame|spill)", done.stderr))


@pytest.mark.parametrize(
    ("name", "target"),
    [*((name, "sm_90") for name in CASES), ("sum", "sm_80"), ("premultiply", "sm_80")],
)
def test_it_assembles_without_spills(name, target, tmp_path):
    kernel, arguments, wanted = CASES[name]
    ptx = kernel.assembly(*arguments, target=target)
    assert f".target {target}" in ptx
    assert all(re.search(pattern, ptx) for pattern in wanted)
    # The assembler may fuse float operations that name no rounding.
    assert not re.search(r"\.ftz|\.approx|div\.full|\b(add|sub|mul)\.f\d|(atom|red)\.\S*\.f\d", ptx)
    assert assemble(ptx, target, tmp_path) == {"0"}


def test_an_unknown_gpu_is_refused():
    with pytest.raises(ValueError, match="the GPUs are sm_70"):
        opsmith.sum.assembly(M, target="sm_35")
