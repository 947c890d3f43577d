import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from opsmith import acl
from opsmith.acl import descriptors, handles, memory
from opsmith.acl.constants import DTYPE_NAMES

CODES = {name: code for code, name in DTYPE_NAMES.items()}


class Device:
    """Shorthand for the steps that every program takes."""

    def __init__(self, capsys):
        acl.aclrtSetDevice(0)
        self.stream, self._capsys = acl.aclrtCreateStream(), capsys

    def upload(self, array):
        array = np.array(array, order="C")
        address = acl.aclrtMalloc(array.nbytes)
        acl.aclrtMemcpy(address, array.nbytes, array, array.nbytes, acl.ACL_MEMCPY_HOST_TO_DEVICE)
        return address

    def download(self, address, shape, dtype="f4"):
        array = np.empty(shape, dtype)
        acl.aclrtMemcpy(array, array.nbytes, address, array.nbytes, acl.ACL_MEMCPY_DEVICE_TO_HOST)
        return array

    def tensor(self, array, view=lambda x: x):
        """A descriptor of a view of the array."""
        array = np.array(array, order="C")
        seen, size = view(array), array.itemsize
        strides = [step // size for step in seen.strides]
        offset = (seen.ctypes.data - array.ctypes.data) // size
        code = CODES[array.dtype.name]
        return acl.aclCreateTensor(seen.shape, code, strides, offset, data=self.upload(array))

    def address(self, tensor):
        return descriptors.TENSORS[tensor].view.address

    def read(self, tensor):
        """A contiguous tensor's values."""
        dtype = descriptors.TENSORS[tensor].view.cells.dtype
        return self.download(self.address(tensor), acl.aclGetViewShape(tensor), dtype)

    def plan(self, name, *arguments):
        return getattr(acl, f"aclnn{name}GetWorkspaceSize")(*arguments)

    def launch(self, name, *arguments, stream=None):
        size, executor = self.plan(name, *arguments)
        workspace = acl.aclrtMalloc(size) if size else None
        getattr(acl, f"aclnn{name}")(workspace, size, executor, stream or self.stream)
        return size

    def run(self, name, *arguments):
        size = self.launch(name, *arguments)
        acl.aclrtSynchronizeStream(self.stream)
        return size

    def findings(self):
        return [x.removeprefix("opsmith: ") for x in self._capsys.readouterr().err.splitlines()]

    def refuses(self, status, cause, call, *arguments):
        with pytest.raises(acl.AclError, match=cause) as caught:
            call(*arguments)
        assert caught.value.status == status
        assert self.findings() == [f"{acl.aclGetRecentErrMsg()} [{status}]"]


@pytest.fixture
def device(capsys):
    """A test fails if it causes a finding that it does not collect."""
    yield Device(capsys)
    acl.aclrtSynchronizeDevice()
    for table in handles.TABLES:
        table.clear()
    for block in [block for block in memory.heap.blocks.values() if not block.freed]:
        memory.heap.free(block)
    assert capsys.readouterr().err == ""


@pytest.fixture(scope="session")
def command():
    def run(*words, **options):
        words = [sys.executable, "-m", *words] if words[0] == "opsmith" else words
        done = subprocess.run(words, capture_output=True, text=True, timeout=120, **options)
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.fixture(scope="session")
def sdk(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("sdk") / "my 工具 kit"
    here = Path(__file__).parent
    files = here / "declared.py", here.parent.parent / "examples/ascend/my_ops.py"
    options = (word for file in files for word in ("--with", os.fspath(file)))
    status, _, errors = command("opsmith", "sdk", folder, *options)
    assert (status, errors) == (0, "")
    return folder
