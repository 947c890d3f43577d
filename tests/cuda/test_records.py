"""The operators against their records.

Hardware takes them all. Each call costs the emulator two compiles, so it takes a few, which
OPSMITH_TEST_SEED picks, unless OPSMITH_TEST_DRAWS gives a number of random calls for every one.
"""

import inspect
import os
import zlib

import numpy as np
import pytest
from operators.inputs import laid_out, pick
from operators.record import leaves, mapped
from operators.records import RECORDS

DRAWS = int(os.environ.get("OPSMITH_TEST_DRAWS", 0))
SEED = int(os.environ.get("OPSMITH_TEST_SEED", 0))
THOROUGH = [record for record in RECORDS.values() if not record.brief]


def check(gpu, record, call, rng):
    more = {}
    has_tensors = any(isinstance(x, np.ndarray) for x in leaves(call.args))
    if "out" in inspect.signature(record.operator).parameters and (
        rng.random() < 0.3 or not has_tensors
    ):
        with np.errstate(all="ignore"):
            right = call.to(record.reference)
        right = np.asarray(right) if isinstance(right, np.generic) else right
        layout = pick(rng, ["contiguous", "permuted", "strided", "reversed"])
        more["out"] = mapped(lambda x: laid_out(rng, np.ones(x.shape, x.dtype), layout), right)
    if gpu.bindings:
        gpu.bindings.backwards = rng.random() < 0.5
    if has_tensors or leaves(list(more.values())):
        record.check(call, gpu.run(record.operator, *call.args, **call.kwargs | more))


def test_a_few_operators(emulated):
    rng = np.random.default_rng(SEED)
    for position in rng.permutation(len(THOROUGH))[:5]:
        record = THOROUGH[position]
        check(emulated, record, pick(rng, record.samples(rng)), rng)


def test_every_operator(gpu, subtests):
    if gpu.bindings and not DRAWS:
        pytest.skip("set OPSMITH_TEST_DRAWS to emulate every operator")
    for record in RECORDS.values():
        rng = np.random.default_rng([SEED, zlib.crc32(record.name.encode())])
        with subtests.test(record.name):
            for call in [*record.samples(rng), *(record.draw(rng) for _ in range(DRAWS or 3))]:
                check(gpu, record, call, rng)


@pytest.mark.parametrize("name", ["premultiply_alpha", "foreach.div"])
def test_invalid_calls_change_nothing(emulated, name):
    operator = RECORDS[name].operator
    for call, error, message in RECORDS[name].invalid():
        args, values = emulated.upload((call.args, list(call.kwargs.values())))
        tensors = [x for x in leaves([args, values]) if hasattr(x, "memory")]
        before = [x.array.tobytes() for x in tensors]
        for run in (operator, operator.rehearse):
            # What is no tensor at all is also not on the GPU.
            with pytest.raises(error, match=f"{message}|is on cpu"):
                run(*args, **dict(zip(call.kwargs, values, strict=True)))
        assert [x.array.tobytes() for x in tensors] == before, call
