"""The calls that the emulator answered, against NVIDIA's own bindings."""

import inspect
import re

import numpy as np
import pytest
from cuda import emulator, kernels

import opsmith
from opsmith.runtime.cuda import driver

real = pytest.importorskip("cuda.bindings.driver")

# By the names of their parameters, the arguments that the emulator takes in the same order.
ROLES = {
    "cuDeviceGetAttribute": "attrib dev",
    "cuModuleGetFunction": "hmod name",
    "cuLaunchKernel": "f gridDimX gridDimY gridDimZ blockDimX blockDimY blockDimZ sharedMemBytes "
    "hStream kernelParams extra",
    "cuMemsetD8Async": "dstDevice uc N hStream",
    "cuMemcpyHtoDAsync": "dstDevice srcHost ByteCount hStream",
    "cuMemcpyDtoHAsync": "dstHost srcDevice ByteCount hStream",
}
HANDLES = {
    "cuDeviceGetAttribute": real.CUdevice_attribute,
    "cuCtxPushCurrent": real.CUcontext,
    "cuModuleGetFunction": lambda _: real.CUmodule(1),
    "cuLaunchKernel": lambda _: real.CUfunction(1),
}
RESULTS = {
    "cuDeviceGet": "device",
    "cuDeviceGetAttribute": "pi",
    "cuDevicePrimaryCtxRetain": "pctx",
    "cuCtxPopCurrent": "pctx",
    "cuModuleLoadData": "module",
    "cuModuleGetFunction": "hfunc",
    "cuStreamIsCapturing": "captureStatus",
}


@pytest.fixture
def calls(emulated):
    x = np.ones(64, np.float32)
    emulated.run(opsmith.foreach.div, [x, x], 2.0)
    emulated.run(kernels.gather, x, np.int64([1, 2]))
    made = dict(emulated.bindings.calls)
    assert set(made) == set(re.findall(r"api\.(cu\w+)", inspect.getsource(driver)))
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
        real.cuMemcpyHtoDAsync(1, [1], 8, 0)
    for name, arguments in calls.items():
        handle = [HANDLES.get(name, lambda x: x)(first) for first in arguments[:1]]
        with pytest.raises(RuntimeError, match=r"(?i)driver|libcuda"):
            getattr(real, name)(*handle, *arguments[1:])


def test_a_missing_driver_is_named(without_a_driver):
    with pytest.raises(driver.CudaError, match="NVIDIA's driver is missing"):
        opsmith.sum(emulator.empty((3,), dtype=np.dtype("f4")))
