import pytest
from cuda import emulator, gpus

from opsmith.backends.llvm import machine

_HARDWARE = [pytest.param(kind, marks=pytest.mark.gpu) for kind in (gpus.Torch, gpus.CuPy)]


@pytest.fixture(autouse=True)
def _keeping_llvm(monkeypatch):
    """Whichever test compiles a variant, the emulator may be the next to load it."""
    monkeypatch.setattr(machine, "assembly", emulator.assembly)


@pytest.fixture(params=[gpus.Emulated, *_HARDWARE])
def gpu(request, monkeypatch):
    """The emulator, and then real hardware through PyTorch and CuPy."""
    return request.param(monkeypatch)


@pytest.fixture
def emulated(monkeypatch):
    return gpus.Emulated(monkeypatch)


@pytest.fixture(params=[gpus.EmulatedTorch, _HARDWARE[0]])
def torch_gpu(request, monkeypatch):
    return request.param(monkeypatch)


@pytest.fixture(params=[gpus.EmulatedTorch, gpus.EmulatedCuPy, *_HARDWARE])
def framework_gpu(request, monkeypatch):
    """The libraries whose tensors native code reads."""
    return request.param(monkeypatch)
