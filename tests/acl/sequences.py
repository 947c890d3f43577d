"""Random sequences of ACL calls, with any values that C's types allow.

Only a wild host pointer is left out, since no library can tell one.
"""

import contextlib
import io
import math
import sys
from collections import defaultdict
from random import Random

import numpy as np

from opsmith import acl
from opsmith.acl import catalogue, handles, memory
from opsmith.acl.constants import DTYPE_NAMES
from opsmith.acl.functions import RUNTIME
from opsmith.acl.shortcuts import Shortcut
from opsmith.acl.views import numpy_dtype
from opsmith.operators.aclnn import DECLARATIONS

CODES = {name: code for code, name in DTYPE_NAMES.items()}
MEBIBYTES = 2 << 20
NUMBERS = {
    "size_t": [0, 1, 2, 4, 24, 4096, MEBIBYTES, MEBIBYTES, 2**50, 2**63, 2**64 - 1],
    "uint64_t": [0, 0, 0, 1, 2**64 - 1],
    "int64_t": [0, 0, 1, 1, 1, 2, 2, 3, -1, -2, 7, 2**31, 2**40, 2**63 - 1, -(2**63)],
    "double": [0.0, 1e-5, 0.5, 1.0, -2.0, 1e300, math.inf, math.nan],
    "bool": [False, True],
    "char": [None, "none", "", "文"],
}
SMALL = [0, 0, 0, 1, 1, 2, 3, -1, 27, 29, 100]


class Program:
    """It keeps every handle and address that it gets, live or not."""

    def __init__(self, random, shortcuts):
        self.random, self.shortcuts, self.outcomes = random, shortcuts, []
        self.known = defaultdict(lambda: [0])
        self.dtype = random.choice(["float32"] * 4 + ["float16", "int32", "int64", "uint8"])
        self.rank = random.choice([0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5])

    def call(self, name, *arguments, gives=None):
        function, reported = getattr(acl, name), sys.stderr.tell()
        if isinstance(function, Shortcut) and not self.shortcuts:
            function = function.__wrapped__
        try:
            result = function(*arguments)
        except acl.AclError as error:
            assert error.status not in (0, acl.ACLNN_ERR_INNER), (name, arguments)
            self.outcomes.append(f"refused with {error.status}")
            return None
        except Exception as error:
            error.add_note(f"{name}{arguments}")
            raise
        is_reported = sys.stderr.tell() > reported
        self.outcomes.append("accepted with a finding" if is_reported else "accepted")
        if gives:
            self.known[gives].append(result)
        return result

    def any(self, spelling):
        kind = _bare(spelling)
        if kind == "void":
            address = self.random.choice(self.known[kind][-6:])
            size = memory.heap.blocks[address].size if address else 0
            return address + min(self.random.choice([0, 0, 0, 1, 4096]), size)
        if kind in [table.type for table in handles.TABLES]:
            if self.random.random() < 0.05:
                kind = self.random.choice([kind, *self.known])
            return self.random.choice(self.known[kind][-self.random.choice([1, 3, 50]) :])
        return self.random.choice(NUMBERS.get(kind.replace("float", "double"), SMALL))

    def runtime_call(self):
        function = self.random.choice(list(RUNTIME.values()))
        lengths, count = {each.length for each in function.parameters}, self.random.randrange(4)
        arguments = [
            [self.any(each.type) for _ in range(count)] if each.length else self.any(each.type)
            for each in function.parameters
            if not each.is_result and each.name not in lengths
        ]
        if function.name == "aclCreateScalar":
            arguments[0] = 1
        results = [each.type for each in function.parameters if each.is_result]
        self.call(function.name, *arguments, gives=_bare([*results, function.returns][0]))

    def tensor(self, shape, dtypes):
        if self.random.random() < 0.1:
            rank = self.random.choice([len(shape), len(shape), 0, 1, 2])
            shape = [self.random.choice([0, 1, 2, 3, 4]) for _ in range(rank)]
        dtype = self.dtype if self.dtype in dtypes or not dtypes else dtypes[0]
        cells = [self.random.choice([0, 1, 1, 2, -1, 100]) for _ in range(math.prod(shape) + 1)]
        data = np.array(cells).astype(numpy_dtype(dtype.replace("int4", "uint8")))
        address = self.call("aclrtMalloc", data.nbytes, gives="void")
        self.call("aclrtMemcpy", address, data.nbytes, data, data.nbytes, 1)
        strides = [self.any("int64_t") for _ in shape] if self.random.random() < 0.03 else None
        return self.call(
            "aclCreateTensor", shape, CODES[dtype], strides, 0, 2, None, address, gives="aclTensor"
        )

    def fitting(self, argument, shape, count):
        """Mostly a value that the operator might take."""
        kind = _bare(argument.type)
        if self.random.random() < (0.4 if argument.optional else 0.02):
            return 0 if argument.optional and kind.startswith("acl") else self.any(kind)
        if kind == "aclTensor":
            return self.tensor([] if argument.single else shape, argument.dtypes)
        if kind == "aclScalar":
            return self.call("aclCreateScalar", self.any("double"), CODES["float64"], gives=kind)
        if kind.endswith("List"):
            item = argument._replace(type=kind.removesuffix("List"), optional=False)
            items = [self.fitting(item, shape, count) for _ in range(count)]
        elif kind == "aclIntArray":
            items = [self.any("int64_t") for _ in range(self.random.choice([1, 2, self.rank]))]
        else:
            return self.random.choice(argument.only) if argument.only else self.any(kind)
        return self.call(f"aclCreate{kind[3:]}", items, gives=kind)

    def operator_call(self, declaration):
        shape = [self.random.choice([1, 2, 2, 2, 2, 3])] * self.rank
        count = self.random.randrange(3)
        arguments = [self.fitting(each, shape, count) for each in declaration.listed.values()]
        stream = self.any("aclrtStream")
        for _ in range(self.random.choice([1, 4])):
            if planned := self.call(declaration.planners[0], *arguments):
                self.known["aclOpExecutor"].append(planned[1])
                self.interlude(stream)
                room = min(planned[0], MEBIBYTES)
                workspace = self.call("aclrtMalloc", room, gives="void") if room else None
                self.call(declaration.name, workspace, *planned, stream)
                self.outcomes[-1] += " launches"
                self.interlude(stream)

    def interlude(self, stream):
        match self.random.randrange(8):
            case 0:
                for _ in range(5):
                    self.runtime_call()
            case 1:
                self.call("aclrtMemsetAsync", self.any("void"), 1, 0, 1, self.any("aclrtStream"))
            case 2:
                self.call("aclrtMemset", self.any("void"), 1, 0, 1)
            case 3 | 4:
                self.call("aclrtSynchronizeStream", stream)


def _bare(spelling):
    return spelling.replace("const", "").strip(" *")


def run(seed, operators, name=None):
    """What became of each call. Anything but a status for a mistake is raised.

    Machine code must give the statuses and the findings that Python alone does.
    """
    alone, outcomes = (_run(Random(seed), operators, name, x) for x in (False, True))
    assert outcomes == alone
    return outcomes


def _run(random, operators, name, shortcuts):
    catalogue.everything()
    ours = [x for _, x in sorted(DECLARATIONS.items()) if x.module in catalogue.LIBRARY]
    declaration = DECLARATIONS.get(name) or random.choice(
        [x for x in ours if "Foreach" not in x.name or random.random() < 0.2]
    )
    program = Program(random, shortcuts)
    with contextlib.redirect_stderr(io.StringIO()) as findings:
        try:
            with contextlib.suppress(acl.AclError):
                acl.aclInit()
            program.call("aclrtSetDevice", 0)
            program.call("aclrtCreateStream", gives="aclrtStream")
            for _ in range(operators):
                program.operator_call(declaration)
            for _ in range(300):
                program.runtime_call()
            for _ in range(operators):
                program.operator_call(declaration)
        finally:
            program.call("aclrtSynchronizeDevice")
            with contextlib.suppress(acl.AclError):
                acl.aclFinalize()
            _release_everything()
    for line in findings.getvalue().splitlines():
        assert "kernel raised" not in line or "IndexError" in line or "ValueError" in line, line
    return program.outcomes


def _release_everything():
    for handle in list(acl.mapping.PHYSICAL):
        acl.aclrtFreePhysical(handle)
    for table in handles.TABLES:
        table.clear()
    for block in [block for block in memory.heap.blocks.values() if not block.freed]:
        memory.heap.free(block)
