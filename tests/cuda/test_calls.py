"""Streams, memory, caches and errors."""

import gc
import importlib
import sys
import threading

import numpy as np
import pytest
from cuda import emulator, gpus, kernels

import opsmith
from opsmith.runtime.cuda import driver

X = np.arange(64, dtype=np.float32)
GAIN = 2


def test_pytorch_keeps_its_stream_and_need_not_wait(torch_gpu):
    torch, x = torch_gpu.torch, torch_gpu.upload(X + 1)
    version, total = x._version, opsmith.sum(x)
    assert type(total) is torch.Tensor and total.is_cuda and total.item() == 2080
    assert kernels.normalise(x)[0] is x and x._version > version
    halves = opsmith.foreach.div([x, x], 0.5)
    torch.testing.assert_close(halves, [x * 2, x * 2])
    if bindings := torch_gpu.bindings:
        assert bindings.count("cuStreamSynchronize") == 0
        opsmith.nonzero(x > 0)
        assert bindings.count("cuStreamSynchronize") == 1


def test_a_known_call_needs_no_adapter(framework_gpu, monkeypatch):
    gpu, turned = framework_gpu, X.reshape(2, 4, 8).transpose(1, 2, 0)
    x, y, z, keys = gpu.upload([X, X + 1, turned, np.int64([3, 64])])

    def calls():
        with pytest.raises(IndexError, match="64"):
            kernels.gather(x, keys)
        version, same = getattr(y, "_version", None), opsmith.foreach.div([y, x], 1.0, out=[y, x])
        assert same[0] is y and (version is None or y._version > version)
        found = opsmith.sum(x), opsmith.nonzero(x), *opsmith.foreach.norm([x[:0], x[3:5]])
        found += tuple(opsmith.foreach.div([z], 2.0))
        assert {type(each) for each in found} == {type(x)}
        expected = 2016, np.argwhere(X), 0, 5, turned / 2
        assert all(map(np.array_equal, gpu.download(found), expected))

    calls()
    monkeypatch.delattr(opsmith.Kernel, "_call")
    calls()
    if gpu.bindings:
        launches = [given for name, given in gpu.bindings.calls if name == "cuLaunchKernel"]
        assert {given[8] for given in launches} == {gpu.STREAM}


def test_results_keep_the_layout_of_the_input(torch_gpu):
    x = torch_gpu.upload(np.ones((3, 5, 7), np.float32).transpose(1, 2, 0))
    (found,) = opsmith.foreach.div([x], 2.0)
    assert found.stride() == x.stride() and (found == 0.5).all()


def test_autograd_and_graphs(torch_gpu):
    torch, x, y = torch_gpu.torch, torch_gpu.upload(X).requires_grad_(), torch_gpu.upload(X)
    pytorch = importlib.import_module("opsmith.integrations.pytorch")
    operator, arguments = pytorch.as_operator(kernels.axpy, 3.0, x, y)
    for result in (kernels.axpy(3.0, x, y), operator(*arguments)[0]):
        torch.testing.assert_close(result, 4 * y)
        torch.testing.assert_close(torch.autograd.grad(result, x, y), (3 * y,))
    assert not torch_gpu.bindings or torch_gpu.bindings.count("cuLaunchKernel") == 4
    with pytest.raises(TypeError, match="only on the CPU"):
        kernels.axpy.interpret(3.0, x, y)


def test_a_graph_captures_nothing_that_involves_the_host(monkeypatch):
    gpu = gpus.EmulatedTorch(monkeypatch)
    gpu.bindings.capturing = True
    assert np.array_equal(gpu.run(opsmith.foreach.div, [X, X], 2.0), [X / 2] * 2)
    with pytest.raises(driver.CudaError, match="graph cannot capture"):
        gpu.run(opsmith.nonzero, X > 0)


@pytest.mark.gpu
def test_real_streams_and_graphs(monkeypatch):
    torch = gpus.Torch(monkeypatch).torch
    x = torch.ones(1 << 24, device="cuda")
    opsmith.sum(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(100):
            x += 1
        assert opsmith.sum(x).item() == 101 << 24
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        total = opsmith.sum(x)
    x.fill_(2)
    graph.replay()
    assert total.item() == 2 << 24


def test_other_producers_are_ordered_and_waited_for(emulated):
    x = emulated.upload(X)
    assert type(kernels.axpy(1.0, x, x)) is emulator.Tensor
    assert set(x.streams) == {1}
    assert [name for name, _ in emulated.bindings.calls[-2:]] == [
        "cuStreamSynchronize",
        "cuCtxPopCurrent",
    ]


def test_nothing_is_copied_between_devices(emulated):
    x = emulated.upload(X)
    with pytest.raises(TypeError, match="y is on cpu, but another tensor is on cuda:0"):
        kernels.axpy(1.0, x, X)
    with pytest.raises(TypeError, match="y is on cuda:1, but another tensor is on cuda:0"):
        kernels.axpy(1.0, x, emulator.Tensor(x.memory, x.array, device=1))
    with pytest.raises(TypeError, match="x is on cuda, but this call can run only on the CPU"):
        kernels.axpy.interpret(1.0, x, x)

    @opsmith.kernel
    def capturing(y):
        for i in range(len(y)):
            y[i] = X[i]

    with pytest.raises(TypeError, match="captures X, a NumPy array"):
        capturing(x)


def test_a_misaligned_tensor_is_refused(emulated):
    memory = emulator.Memory(33)
    with pytest.raises(ValueError, match="x is not aligned for float32"):
        opsmith.sum(emulator.Tensor(memory, memory.bytes[1:].view(np.float32)))


def test_a_change_to_a_capture_is_seen(emulated, monkeypatch):
    @opsmith.kernel
    def amplify(x):
        for i in range(len(x)):
            x[i] *= GAIN
        return x

    for gain in (2, 3, 2):
        monkeypatch.setitem(globals(), "GAIN", gain)
        np.testing.assert_array_equal(emulated.run(amplify, X), X * gain)
    assert emulated.bindings.count("cuModuleLoadData") == 2


def test_a_cached_start_needs_no_compiler(emulated, run_python):
    emulated.run(kernels.axpy, 1.0, X, X)
    source = """
        import sys, numpy, pytest
        from cuda import gpus, kernels
        x = numpy.ones(5, "f4")
        gpu = gpus.Emulated(pytest.MonkeyPatch())
        print(gpu.run(kernels.axpy, 2.0, x, x), "islpy" in sys.modules)
    """
    assert run_python(source) == "[3. 3. 3. 3. 3.] False"


def test_memory_is_freed_without_the_collector(emulated):
    keys = emulated.upload(np.int64([0, 64]))
    x = emulated.upload(X)

    def calls():
        opsmith.sum(x), opsmith.foreach.div([x, x], 2.0)
        with pytest.raises(IndexError):
            kernels.gather(x, keys)

    calls()
    gc.collect()
    gc.disable()
    try:
        before = emulator.bytes_in_use()
        calls()
        assert emulator.bytes_in_use() == before
    finally:
        gc.enable()


def test_an_interrupt_while_a_list_is_prepared_is_not_lost(emulated, monkeypatch):
    x, real = emulated.upload(X), emulator.empty

    def interrupted(*args, **kwargs):
        monkeypatch.setattr(emulator, "empty", real)
        raise KeyboardInterrupt

    monkeypatch.setattr(emulator, "empty", interrupted)
    with pytest.raises(KeyboardInterrupt):
        opsmith.foreach.div([x, x], 2.0)


def test_each_thread_makes_the_context_current(emulated):
    found = []
    thread = threading.Thread(target=lambda: found.append(emulated.run(opsmith.sum, X)))
    thread.start()
    thread.join()
    assert found == [2016] and not any(emulated.bindings._contexts.values())


def test_exhausted_memory_is_named(gpu):
    with pytest.raises(MemoryError, match=r"no GPU memory for counts, .* \(1099511627776\)"):
        gpu.run(kernels.histogram, np.int64([1]), 1 << 40)


def test_the_drivers_refusals_are_named(emulated):
    x, bindings = emulated.upload(X), emulated.bindings
    bindings.refusals = {"cuInit": emulator.Status.CUDA_ERROR_NO_DEVICE}
    with pytest.raises(driver.CudaError, match=r"driver is missing or cannot start.*NO_DEVICE"):
        opsmith.sum(x)
    bindings.refusals, bindings.capability = {}, (6, 1)
    with pytest.raises(driver.CudaError, match=r"compute capability 6\.1"):
        opsmith.sum(x)
    bindings.capability = 12, 0
    bindings.refusals = {"cuModuleLoadData": emulator.Status.CUDA_ERROR_OUT_OF_MEMORY}
    with pytest.raises(MemoryError, match="cuModuleLoadData failed on cuda:0"):
        opsmith.sum(x)
    assert not bindings.contexts


def test_missing_bindings_name_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(ImportError, match=r"opsmith\[cuda\]"):
        driver.bindings.__wrapped__()
