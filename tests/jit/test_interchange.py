"""Tensors that speak only DLPack or the buffer protocol."""

import array
import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from integrations.kernels import double_in_place

import opsmith

IS_VERSIONED = not np.__version__.startswith("1.")


class Packed:
    def __init__(self, data, device=1):
        self.data, self.device = data, device

    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=Packed)


class Old(Packed):
    def __dlpack__(self, stream=None):
        return self.data.__dlpack__()


@pytest.mark.parametrize("kind", [Packed, Old])
def test_dlpack_in_and_out(kind):
    data = np.arange(18, dtype=np.float32)[::-2]
    before = sys.getrefcount(data)
    assert opsmith.sum(kind(data)).data == data.sum()
    assert opsmith.foreach.div([kind(data)], 2)[0].data.tolist() == (data / 2).tolist()
    assert sys.getrefcount(data) == before


@pytest.mark.skipif(not IS_VERSIONED, reason="NumPy 1 cannot say that an array is writable")
def test_only_what_is_known_to_be_writable_is_written():
    source, data = np.ones(9, np.float32), np.zeros(9, np.float32)
    for immutable in (Old(data), Packed(np.broadcast_to(data, 9)), memoryview(data).toreadonly()):
        with pytest.raises(ValueError, match="x is read-only"):
            double_in_place(immutable, source)
    assert not data.any()
    assert double_in_place(tensor := Packed(data), source) is tensor
    assert (data == 2).all()


def test_buffers():
    source = np.ones(9, np.float32)
    for buffer in (array.array("f", [0] * 9), (ctypes.c_float * 9)()):
        assert double_in_place(buffer, source) is buffer
        assert list(buffer) == [2] * 9
    assert opsmith.sum(b"\1\2\3") == 6
    with pytest.raises(ValueError, match="read-only"):
        double_in_place(b"abc", source)


def test_other_devices_and_dtypes_are_refused():
    with pytest.raises(TypeError, match="x is on rocm, but this call can run only on the CPU"):
        opsmith.sum(Packed(np.ones(3), device=10))
    with pytest.raises(TypeError, match=r"tensors\[0\] has .*dtype"):
        opsmith.foreach.div([Packed(np.ones(3, complex))], 2)


def test_a_workers_share_of_threads_is_respected(run_python, monkeypatch):
    monkeypatch.delenv("OPSMITH_NUM_THREADS", raising=False)
    source = "import opsmith; print(opsmith.get_num_threads())"
    assert run_python(source, OMP_NUM_THREADS="1") == "1"
    assert run_python(source, OMP_NUM_THREADS="1", OPSMITH_NUM_THREADS="3") == "3"
