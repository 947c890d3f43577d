"""The calls that the emulator answered, against NVIDIA's own bindings."""

import ctypes
import importlib.metadata
import inspect
import re

import numpy as np
import pytest
from cuda import emulator

import opsmith
from opsmith.runtime.cuda import driver
from opsmith.runtime.cuda.records import DRIVER_FUNCTIONS

real = pytest.importorskip("cuda.bindings.driver")

# By the names of their parameters, the arguments that the emulator takes in the same order.
ROLES = {
    "cuDeviceGetAttribute": "attrib dev",
    "cuModuleGetFunction": "hmod name",
    "cuGetProcAddress": "symbol cudaVersion flags",
}
HANDLES = {
    "cuDeviceGetAttribute": real.CUdevice_attribute,
    "cuCtxPushCurrent": real.CUcontext,
    "cuModuleGetFunction": lambda _: real.CUmodule(1),
}
RESULTS = {
    "cuDeviceGet": "device",
    "cuDeviceGetAttribute": "pi",
    "cuDevicePrimaryCtxRetain": "pctx",
    "cuCtxPopCurrent": "pctx",
    "cuModuleLoadData": "module",
    "cuModuleGetFunction": "hfunc",
    "cuGetProcAddress": "pfn symbolStatus",
}


@pytest.fixture
def calls(emulated):
    emulated.run(opsmith.sum, np.ones(64, np.float32))
    named = set(re.findall(r"api\.(cu\w+)", inspect.getsource(driver)))
    made = {name: arguments for name, arguments in emulated.bindings.calls if name in named}
    assert set(made) == named
    return made


@pytest.fixture
def without_a_driver():
    try:
        real.cuInit(0)
    except RuntimeError:
        return
    pytest.skip("this machine has NVIDIA's driver")


def test_parameters_and_results_are_as_documented(calls):
    for name, arguments in calls.items():
        signature = inspect.signature(function := getattr(real, name))
        signature.bind(*arguments)
        assert len(arguments) < 2 or list(signature.parameters) == ROLES[name].split()
        returns = function.__doc__.partition("Returns\n")[2].partition("See Also")[0]
        status, *results = re.findall(r"(?m)^\s*(CUresult$|\w+(?= : ))", returns)
        assert (status, results) == ("CUresult", RESULTS.get(name, "").split()), name


def test_native_calls_have_the_prototypes_in_nvidias_header():
    files = importlib.metadata.files("nvidia-cuda-runtime")
    header = next(file for file in files if file.name == "cuda.h").read_text()
    narrow = {"unsigned int": ctypes.c_uint, "unsigned char": ctypes.c_ubyte}
    assert tuple(emulator.PROTOTYPES) == DRIVER_FUNCTIONS
    for name, kinds in emulator.PROTOTYPES.items():
        parameters = re.search(rf"CUresult CUDAAPI {name}\((.*?)\);", header, re.S)[1].split(",")
        declared = [narrow.get(x.strip().rpartition(" ")[0], ctypes.c_uint64) for x in parameters]
        assert declared == kinds, name


def test_constants():
    for name, value in vars(emulator.Bindings.CUdevice_attribute).items():
        assert getattr(real.CUdevice_attribute, name) == value
    for status in emulator.Status:
        assert real.CUresult(int(status)).name == status.name
    assert real.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE == 0
    assert int(real.CU_STREAM_LEGACY) == 1


def test_the_bindings_accept_the_arguments(without_a_driver, calls):
    """They convert the arguments first, and only then look for the library."""
    with pytest.raises(TypeError):
        real.cuGetProcAddress(1, 0, 0)
    for name, arguments in calls.items():
        handle = [HANDLES.get(name, lambda x: x)(first) for first in arguments[:1]]
        with pytest.raises(RuntimeError, match=r"(?i)driver|libcuda"):
            getattr(real, name)(*handle, *arguments[1:])


def test_a_missing_driver_is_named(without_a_driver):
    with pytest.raises(driver.CudaError, match="NVIDIA's driver is missing"):
        opsmith.sum(emulator.empty((3,), dtype=np.dtype("f4")))
