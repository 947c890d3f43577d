"""What may happen to a process in the middle of a call."""

import numpy as np
import pytest

import opsmith


def test_an_impossible_allocation_on_a_worker(thread_count):
    @opsmith.kernel
    def permute(x, n):
        for i in range(len(x)):
            table = allocate((n, n), x.dtype)
            table[x[i], 0] = 1
            x[i] = table[0, x[i]]

    x = np.zeros(99, int)
    for n in (2**24, 2**32):
        with pytest.raises(MemoryError, match="no memory for table"):
            permute(x, n)
    permute(x, 2)
    assert x.tolist() == [1] * 99


def test_fork_and_exit_during_calls_and_with_work_queued(run_python):
    source = """
        import os, threading, numpy as np, opsmith
        from opsmith import acl

        @opsmith.kernel
        def spin(x):
            for i in range(len(x)):
                while x[i] >= 0:
                    x[i] = x[i] % 7 + 1

        x = np.zeros(100_000, int)
        threading.Thread(target=spin, args=(x,), daemon=True).start()
        spin.rehearse(x)
        threading.Event().wait(0.05)
        if not (child := os.fork()):
            spin(np.full(100_000, -1))
            os._exit(7)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

        acl.aclrtSetDevice(0)
        memory = acl.aclrtMalloc(size := 64 << 20)
        for _ in range(5):
            acl.aclrtMemsetAsync(memory, size, 1, size)
    """
    assert run_python(source) == "7"
