"""A call that repeats an earlier one runs in machine code, and must be told apart from the rest."""

import copy
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from opsmith import acl
from opsmith.acl import executors, ordering
from opsmith.language import Output
from opsmith.operators.aclnn import DECLARATIONS, aclnn, output

VALUES = np.float32([2, 3, 4])


def python_calls(step):
    seen = []
    sys.setprofile(lambda frame, event, _: seen.append(frame.f_code.co_filename))
    try:
        step()
    finally:
        sys.setprofile(None)
    return [file for file in seen if "tests" not in file]


def test_new_handles_for_the_same_memory_need_no_python(device):
    memory = device.upload(np.float32([1, 2, 3, 0, 0, 0]))
    plan, launch = acl.aclnnAddGetWorkspaceSize, acl.aclnnAdd

    def step():
        x, out = (acl.aclCreateTensor([3], 0, None, n, 2, None, memory) for n in (0, 3))
        alpha = acl.aclCreateScalar(2.0, acl.ACL_FLOAT)
        launch(None, *plan(out, x, alpha, out), None)
        acl.aclrtSynchronizeStream(None)
        for tensor in (x, out):
            acl.aclDestroyTensor(tensor)
        acl.aclDestroyScalar(alpha)

    step()
    assert python_calls(step) == []
    gc.collect()
    before = sys.getallocatedblocks()
    for _ in range(998):
        step()
    assert sys.getallocatedblocks() - before < 100
    assert device.download(memory, 6).tolist() == [1, 2, 3, 2000, 4000, 6000]


def test_numbers_that_python_calls_equal(device):
    x, out = device.tensor(np.float32([1])), device.tensor(np.float32([9]))
    for value in (0.0, -0.0) * 2:
        device.run("Muls", x, acl.aclCreateScalar(value, acl.ACL_FLOAT), out)
        assert device.read(out).tobytes() == np.float32(value).tobytes()
    x, out = device.tensor(np.int32([3])), device.tensor(np.int32([0]))
    for _ in range(2):
        device.run("Muls", x, acl.aclCreateScalar(1, acl.ACL_INT32), out)
        one = acl.aclCreateScalar(1, acl.ACL_FLOAT)
        device.refuses(161002, "out has dtype", acl.aclnnMulsGetWorkspaceSize, x, one, out)


@pytest.fixture
def product(device):
    """The arguments of a call that has been made before."""
    arguments = device.tensor(VALUES), acl.ACL_FLOAT, device.tensor(np.float32(0))
    device.run("Prod", *arguments)
    return arguments


def test_what_was_freed_or_destroyed_meanwhile(device, product):
    plan, (x, _, out) = acl.aclnnProdGetWorkspaceSize, product
    twin = acl.aclCreateTensor([3], acl.ACL_FLOAT, data=device.address(x))
    acl.aclDestroyTensor(twin)
    device.refuses(200005, "self was destroyed", plan, twin, acl.ACL_FLOAT, out)
    planned = plan(*product)
    device.refuses(161002, "is for aclnnProd", acl.aclnnExp, None, *planned, device.stream)
    acl.aclrtFree(device.address(x))
    device.refuses(100000, "self is in memory that was freed", acl.aclnnProd, None, *planned, None)
    device.refuses(161002, "self is in memory that was freed", plan, *product)


def test_mistakes_of_order_are_still_found(device, product):
    other, out = acl.aclrtCreateStream(), product[2]
    device.launch("Prod", *product)
    acl.aclrtSynchronizeStream(other)
    assert device.read(out) == 24
    assert "synchronise first" in device.findings()[0]
    acl.aclrtSynchronizeStream(device.stream)
    device.launch("Prod", *product)
    device.launch("Prod", *product, stream=other)
    assert "on another stream" in device.findings()[0]


def test_a_thread_without_a_device(device, product):
    planned = acl.aclnnProdGetWorkspaceSize(*product)
    refusal = 107002, "no device", acl.aclnnProd, None, *planned, None
    done = []
    (thread := threading.Thread(target=lambda: done.append(device.refuses(*refusal)))).start()
    thread.join()
    assert done


def test_a_kernel_that_fails_on_other_cells(device):
    index = device.tensor(np.int64([1]))
    arguments = device.tensor(VALUES), 0, index, device.tensor(np.float32([0]))
    device.run("IndexSelect", *arguments)
    acl.aclrtMemset(device.address(index), 8, 9, 1)
    device.launch("IndexSelect", *arguments)
    assert "the kernel raised IndexError" in device.findings()[0]
    with pytest.raises(acl.AclError) as caught:
        acl.aclrtSynchronizeStream(device.stream)
    assert caught.value.status == 507015


def test_each_descriptor_has_a_shape_of_its_own(device):
    x, room = device.tensor(VALUES), acl.aclrtMalloc(24)
    first, second, unused = (acl.aclCreateTensor([3, 1], acl.ACL_INT64, data=room) for _ in "123")
    device.run("Nonzero", x, first)
    acl.aclrtMemset(device.address(x), 4, 0, 4)
    device.launch("Nonzero", x, second)
    assert [acl.aclGetViewShape(each) for each in (first, unused)] == [(3, 1), (3, 1)]
    assert device.findings() == []
    assert acl.aclGetViewShape(second) == (2, 1)
    assert "a result of aclnnNonzero" in device.findings()[0]


def test_equal_descriptors_move_apart(device):
    x, out = (acl.aclCreateTensor([3], acl.ACL_FLOAT) for _ in range(2))
    for _ in range(2):
        (size, executor), addresses = device.plan("Neg", x, out), []
        for index, tensor in enumerate((x, out)):
            addresses.append(device.upload(VALUES))
            acl.aclSetTensorAddr(executor, index, tensor, addresses[-1])
        acl.aclnnNeg(None, size, executor, device.stream)
        acl.aclrtSynchronizeStream(device.stream)
        assert [device.download(each, 3).tolist() for each in addresses] == [
            [2, 3, 4],
            [-2, -3, -4],
        ]


def test_threads_with_streams_of_their_own(device):
    one = acl.aclCreateScalar(1, acl.ACL_INT32)
    totals = [device.tensor(np.int32([0])) for _ in range(3)]

    def count(total):
        stream = acl.aclrtCreateStream()
        for step in range(1, 2001):
            device.launch("InplaceAdds", total, one, one, stream=stream)
            if step % 3 == 0:
                acl.aclrtSynchronizeStream(stream)
            if step % 30 == 0:
                assert device.read(total) == step
        acl.aclrtDestroyStream(stream)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(3, initializer=acl.aclrtSetDevice, initargs=[0]) as pool:
            list(pool.map(count, totals))
    finally:
        sys.setswitchinterval(interval)
    assert [device.read(each) for each in totals] == [2000] * 3


@pytest.mark.parametrize("shape", [np.array([2]), None, 5, (-1,)], ids=str)
def test_what_a_kernel_returns_for_a_shape(device, shape):
    def shaped(out: Output):
        out[0] = 1
        return shape

    aclnn("Shaped", shaped, out=output(contiguous=True, resized=True))
    out = device.tensor(VALUES)
    for _ in range(3):
        device.launch("Shaped", out)
        if isinstance(shape, np.ndarray):
            acl.aclrtSynchronizeStream(device.stream)
            assert acl.aclGetViewShape(out) == (2,)
        else:
            assert "the kernel raised" in device.findings()[0]
            with pytest.raises(acl.AclError):
                acl.aclrtSynchronizeStream(device.stream)
    assert not executors.EXECUTORS
    del DECLARATIONS["aclnnShaped"]


def test_memory_that_is_freed_during_a_launch(device, product, monkeypatch):
    size, executor = device.plan("Neg", product[0], out := device.tensor(VALUES))
    acl.aclSetAclOpExecutorRepeatable(executor)
    with monkeypatch.context() as patch:  # As a finaliser might.
        patch.setattr(ordering.Stream, "_perform", lambda *_: acl.aclrtFree(device.address(out)))
        acl.aclnnNeg(None, size, executor, device.stream)
    device.findings()
    device.refuses(100000, "was freed", acl.aclnnNeg, None, size, executor, device.stream)


def test_they_are_copied_like_functions():
    assert copy.deepcopy([acl.aclCreateTensor]) == [acl.aclCreateTensor]
