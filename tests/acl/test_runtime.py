import gc
import sys
import threading

import numpy as np
import pytest

from opsmith import acl
from opsmith.acl import backlog, memo, ordering

TO_DEVICE, TO_HOST = acl.ACL_MEMCPY_HOST_TO_DEVICE, acl.ACL_MEMCPY_DEVICE_TO_HOST
WITHIN = acl.ACL_MEMCPY_DEVICE_TO_DEVICE
VALUES = np.float32([2, 3, 4])


@pytest.fixture(params=["at once", "in the background"])
def timing(request, monkeypatch):
    if request.param == "in the background":
        monkeypatch.setattr(ordering, "LARGE", 0)


def product(device, stream=None):
    x, out = device.tensor(VALUES), device.tensor(np.float32(0))
    device.launch("Prod", x, acl.ACL_FLOAT, out, stream=stream)
    return x, out


def test_using_memory_too_early(device, timing):
    x, out = product(device)
    assert device.read(x).tolist() == [2, 3, 4]
    assert device.findings() == []
    acl.aclrtMemset(device.address(x), 4, 0, 4)
    acl.aclrtFree(device.address(x))
    assert device.read(out) == 24
    queued = ", and that work is queued: synchronise first"
    assert device.findings() == [
        f"aclrtMemset: devPtr is memory that aclnnProd reads as self{queued}",
        f"aclrtFree: devPtr is memory that aclnnProd reads as self{queued}",
        f"aclrtMemcpy: src is memory that aclnnProd writes as out{queued}",
    ]


def test_a_shape_read_too_early(device):
    out = device.tensor(np.zeros((3, 1), "i8"))
    device.launch("Nonzero", device.tensor(VALUES - 3), out)
    assert acl.aclGetViewShape(out) == (2, 1)
    assert "a result of aclnnNonzero" in device.findings()[0]


def test_the_backlog_runs_while_the_host_goes_on(device):
    x, out = device.tensor(VALUES), device.tensor(np.float32(0))
    gate, done = threading.Event(), threading.Event()
    backlog.defer(lambda: gate.wait(20))
    device.launch("Prod", x, acl.ACL_FLOAT, out)
    assert len(backlog.jobs) == 2
    backlog.defer(done.set)
    gate.set()
    assert done.wait(20)
    acl.aclrtSynchronizeStream(device.stream)
    assert device.read(out) == 24


def test_events_order_streams(device, timing):
    other, event, copy = acl.aclrtCreateStream(), acl.aclrtCreateEvent(), acl.aclrtMalloc(4)
    _, early = product(device)
    acl.aclrtRecordEvent(event, device.stream)
    _, late = product(device)
    acl.aclrtStreamWaitEvent(other, event)
    acl.aclrtMemcpyAsync(copy, 4, device.address(early), 4, WITHIN, other)
    assert device.findings() == []
    acl.aclrtMemcpyAsync(copy, 4, device.address(late), 4, WITHIN, other)
    assert "on another stream" in device.findings()[0]
    acl.aclrtSynchronizeStream(other)
    assert device.download(copy, ()) == device.read(early) == 24
    assert device.findings() == []
    device.read(late)
    assert len(device.findings()) == 1
    acl.aclrtRecordEvent(event, device.stream)
    acl.aclrtSynchronizeEvent(event)
    device.read(late)


def test_neighbours_in_one_allocation_do_not_clash(device):
    pool, axes = device.upload(np.zeros(16, "f4")), acl.aclCreateIntArray([1])
    x = device.tensor(np.float32([[1, 2], [3, 4]]))
    for column, stream in enumerate([device.stream, acl.aclrtCreateStream()]):
        out = acl.aclCreateTensor([2], acl.ACL_FLOAT, [2], column, data=pool)
        device.launch("Amax", x, axes, False, out, stream=stream)
    acl.aclrtMemset(pool + 16, 48, 0, 48)
    acl.aclrtSynchronizeDevice()
    assert device.download(pool, 4).tolist() == [2, 2, 4, 4]


def test_the_null_stream_and_pinned_memory(device, timing):
    memory, pinned, seen = acl.aclrtMalloc(4), acl.aclrtMallocHost(4), np.zeros(4, "u1")
    acl.aclrtMemsetAsync(memory, 4, 7, 3, None)
    acl.aclrtMemcpyAsync(pinned, 4, memory, 4, TO_HOST, None)
    acl.aclrtSynchronizeStream(None)
    acl.aclrtMemcpy(seen, 4, pinned, 4, acl.ACL_MEMCPY_HOST_TO_HOST)
    acl.aclrtFreeHost(pinned)
    assert seen.tolist() == [7, 7, 7, 0]
    acl.aclrtMemcpyAsync(seen, 4, memory + 2, 2, TO_HOST, device.stream)
    assert seen.tolist() == [7, 0, 7, 0]
    acl.aclrtDestroyStream(device.stream)
    assert "nothing waited" in device.findings()[0]


def test_bad_addresses(device):
    memory, freed, host = acl.aclrtMalloc(4096), acl.aclrtMalloc(8), np.zeros(8, "u1")
    acl.aclrtFree(freed)
    for cause, call, *arguments in [
        ("freed before", acl.aclrtFree, freed),
        ("8 bytes into", acl.aclrtFree, memory + 8),
        ("not from aclrtMallocHost", acl.aclrtFreeHost, memory),
        ("not from aclrtMalloc", acl.aclrtFree, host.ctypes.data),
        ("src is in memory that was freed", acl.aclrtMemcpy, host, 8, freed, 8, TO_HOST),
        ("dst spans bytes 4096 to 4097", acl.aclrtMemcpy, memory + 4096, 1, host, 1, TO_DEVICE),
        ("destMax is 4", acl.aclrtMemcpy, memory, 4, host, 8, TO_DEVICE),
        ("src is a null", acl.aclrtMemcpy, memory, 8, None, 8, TO_DEVICE),
        ("dst has 8 bytes", acl.aclrtMemcpy, host, 9, memory, 9, TO_HOST),
        ("not in memory from aclrtMalloc", acl.aclrtMemcpy, host, 8, memory, 8, TO_DEVICE),
        ("not an aclrtMemcpyKind", acl.aclrtMemcpy, host, 8, memory, 8, 9),
        ("viewDims is", acl.aclCreateTensor, [-1], acl.ACL_FLOAT),
        ("too many elements", acl.aclCreateTensor, [1 << 40] * 2, acl.ACL_FLOAT),
        ("dataType is 99", acl.aclCreateTensor, [1], 99),
    ]:
        device.refuses(100000, cause, call, *arguments)
    acl.aclrtMemcpy(memory, 8, memory + 8, 8, TO_DEVICE)
    assert "src is device memory, but kind is" in device.findings()[0]
    with pytest.raises(acl.AclError, match="not available"):
        acl.aclrtMalloc(1 << 60)
    device.refuses(200002, "no device 1", acl.aclrtSetDevice, 1)


def test_views_stay_inside_live_device_memory(device):
    memory, out = device.upload(VALUES), device.tensor(np.float32(0))

    def plan(data, strides=None, offset=0):
        x = acl.aclCreateTensor([3], acl.ACL_FLOAT, strides, offset, data=data)
        return device.plan("Prod", x, acl.ACL_FLOAT, out)[1]

    device.refuses(161002, "self spans bytes 4 to 16 of an allocation of 12", plan, memory, [1], 1)
    device.refuses(161002, "self spans bytes -8 to 4", plan, memory, [-1])
    device.refuses(161002, "self is in host memory", plan, acl.aclrtMallocHost(12))
    device.refuses(100000, "self has no memory", acl.aclnnProd, None, 0, plan(None))
    executor = plan(memory)
    acl.aclrtFree(memory)
    device.refuses(100000, "self is in memory that was freed", acl.aclnnProd, None, 0, executor)
    device.refuses(161002, "self is in memory that was freed", plan, memory)


def test_equal_scalars_of_different_kinds_are_planned_apart(device):
    x = device.tensor(np.int32([1, 2, 3]))
    device.run("InplaceMuls", x, acl.aclCreateScalar(2, acl.ACL_INT32))
    two = acl.aclCreateScalar(2, acl.ACL_FLOAT)
    device.refuses(161002, "cannot hold", device.plan, "InplaceMuls", x, two)
    y = device.tensor(VALUES)
    for zero in (0.0, -0.0):
        device.run("InplaceFillScalar", y, acl.aclCreateScalar(zero, acl.ACL_FLOAT))
    assert np.signbit(device.read(y)).all()


def test_an_out_that_overlaps_is_checked_in_the_first_phase(device):
    memory = acl.aclrtMalloc(16)
    x, out = (acl.aclCreateTensor((2, n), acl.ACL_FLOAT, data=memory) for n in (2, 1))
    device.refuses(161002, "out has shape", device.plan, "Triu", x, 0, out)


def test_bad_handles(device):
    x, out = device.tensor(VALUES), device.tensor(np.float32(0))
    _, executor = device.plan("Prod", x, acl.ACL_FLOAT, out)
    device.refuses(161002, "is for aclnnProd", acl.aclnnAmax, None, 0, executor)
    acl.aclrtDestroyStream(device.stream)
    device.refuses(200005, "stream was destroyed", acl.aclnnProd, None, 0, executor, device.stream)
    device.refuses(200005, "tensor is not an aclTensor", acl.aclDestroyTensor, executor)
    first, second = (acl.aclCreateTensorList([out, x][n:]) for n in (1, 0))
    acl.aclDestroyTensorList(first)
    device.refuses(200005, "self was destroyed", device.plan, "Prod", x, acl.ACL_FLOAT, out)
    arguments = "ForeachDivScalar", second, out, second
    device.refuses(200005, r"x\[1\] was destroyed", device.plan, *arguments)
    device.refuses(200005, r"list\[1\] was destroyed before", acl.aclDestroyTensorList, second)


def test_a_repeatable_executor_takes_new_addresses(device, timing):
    x, scalar = acl.aclCreateTensor([3], acl.ACL_FLOAT), device.tensor(np.float32(2))
    both = acl.aclCreateTensorList([x])
    _, executor = device.plan("ForeachDivScalar", both, scalar, both)
    acl.aclSetAclOpExecutorRepeatable(executor)
    source, outs = device.upload(VALUES), [acl.aclrtMalloc(12) for _ in range(2)]
    acl.aclSetDynamicTensorAddr(executor, 0, 0, both, source)
    for divisor, out in zip((2, 4), outs, strict=True):
        acl.aclSetTensorAddr(executor, 1, scalar, device.upload(np.float32(divisor)))
        acl.aclSetDynamicTensorAddr(executor, 2, 0, both, out)
        acl.aclnnForeachDivScalar(None, 0, executor, device.stream)
    acl.aclrtSynchronizeStream(device.stream)
    assert [device.download(out, 3).tolist() for out in outs] == [[1, 1.5, 2], [0.5, 0.75, 1]]
    stranger = device.tensor(VALUES)
    device.refuses(161002, "not an argument", acl.aclSetTensorAddr, executor, 0, stranger, source)
    acl.aclDestroyAclOpExecutor(executor)
    device.refuses(200005, "spent or destroyed", acl.aclnnForeachDivScalar, None, 0, executor)


def test_launches_that_nothing_waits_for_grow_no_memory(device, monkeypatch):
    monkeypatch.setattr(ordering, "_DEPTH", 100)
    monkeypatch.setattr(memo, "_MAX_BYTES", 10_000)
    x, pool = device.tensor(VALUES), acl.aclrtMalloc(1 << 16)

    def blocks_after(offsets):
        for offset in offsets:
            out = acl.aclCreateTensor([], acl.ACL_FLOAT, data=pool + 4 * offset)
            device.launch("Prod", x, acl.ACL_FLOAT, out)
            acl.aclDestroyTensor(out)
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after(range(1000))
    assert blocks_after(range(1000, 6000)) - before < 500
