import numpy as np
import pytest

from opsmith import acl
from opsmith.acl.leaks import leaks

STEP = acl.aclrtMemGetAllocationGranularity()


@pytest.fixture
def pool(device):
    """A range as large as the device, whose first two steps are mapped."""
    before = acl.aclrtGetMemInfo()
    start = acl.aclrtReserveMemAddress(before[1])
    handles = [acl.aclrtMallocPhysical(STEP) for _ in range(2)]
    for n, handle in enumerate(handles):
        acl.aclrtMapMem(start + n * STEP, STEP, 0, handle)
    assert acl.aclrtGetMemInfo()[0] == before[0] - 2 * STEP
    yield start, handles
    left = acl.aclrtGetMemInfo()[0]
    for n, handle in enumerate(handles):
        acl.aclrtUnmapMem(start + n * STEP)
        acl.aclrtFreePhysical(handle)
    acl.aclrtReleaseMemAddress(start)
    assert acl.aclrtGetMemInfo()[0] == left + 2 * STEP


def floats(address):
    return acl.aclCreateTensor((4,), acl.ACL_FLOAT, data=address)


def test_a_tensor_may_span_mappings_but_not_pass_them(device, pool):
    start, one = pool[0], acl.aclCreateScalar(1, acl.ACL_FLOAT)
    device.run("InplaceFillScalar", floats(start + STEP - 8), one)
    assert device.download(start + STEP - 12, 6).tolist() == [0, 1, 1, 1, 1, 0]
    beyond = floats(start + 2 * STEP - 8)
    device.refuses(161002, "not all are mapped", device.plan, "InplaceFillScalar", beyond, one)


def test_a_descriptor_follows_later_mappings(device, pool):
    x, handle = floats(address := pool[0] + 4 * STEP), acl.aclrtMallocPhysical(STEP)
    acl.aclrtMapMem(address, STEP, 0, handle)
    device.run("InplaceFillScalar", x, one := acl.aclCreateScalar(1, acl.ACL_FLOAT))
    assert device.download(address, 4).tolist() == [1] * 4
    acl.aclrtUnmapMem(address)
    acl.aclrtFreePhysical(handle)
    device.refuses(161002, "not all are mapped", device.plan, "InplaceFillScalar", x, one)


def test_mistakes(device, pool):
    start, (first, _) = pool
    spare = acl.aclrtMallocPhysical(STEP)
    device.refuses(100000, "multiple of", acl.aclrtMallocPhysical, 100)
    device.refuses(100000, "already mapped", acl.aclrtMapMem, start + STEP, STEP, 0, spare)
    device.refuses(200001, "only once", acl.aclrtMapMem, start + 2 * STEP, STEP, 0, first)
    device.refuses(100000, "not the start of a mapping", acl.aclrtUnmapMem, start + 2 * STEP)
    device.refuses(100000, "still has memory mapped", acl.aclrtReleaseMemAddress, start)
    device.refuses(100000, "not from aclrtMalloc", acl.aclrtFree, start)
    assert "3 aclrtDrvMemHandle" in leaks()
    assert any("aclrtReserveMemAddress" in line for line in leaks())
    acl.aclrtFreePhysical(spare)
    device.refuses(200005, "handle was freed", acl.aclrtFreePhysical, spare)


def test_unmapping_what_queued_work_uses(device, pool):
    address, handle = pool[0] + 4 * STEP, acl.aclrtMallocPhysical(STEP)
    acl.aclrtMapMem(address, STEP, 0, handle)
    device.launch("InplaceZero", floats(address))
    acl.aclrtUnmapMem(address)
    acl.aclrtFreePhysical(handle)
    assert "synchronise first" in device.findings()[0]
    kind = acl.ACL_MEMCPY_DEVICE_TO_HOST
    device.refuses(100000, "not all are", acl.aclrtMemcpy, np.empty(1), 8, address, 8, kind)


def test_scratch_that_a_pool_undersized(device, pool):
    """Statistics that overlap each other and are misaligned leave the result right."""
    x = np.random.default_rng(0).standard_normal((1, 6, 19), np.float32)
    out = device.tensor(x * 0)
    mean, rstd = (acl.aclCreateTensor((1, 3), acl.ACL_FLOAT, data=pool[0] + n) for n in (0, 3))
    device.run("GroupNorm", device.tensor(x), None, None, 1, 6, 19, 3, 0.0, out, mean, rstd)
    rows = x.reshape(3, -1).T
    expected = ((rows - rows.mean(0)) / rows.std(0)).T.reshape(x.shape)
    np.testing.assert_allclose(device.read(out), expected, atol=1e-6)
