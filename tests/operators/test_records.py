"""Every operator against its record, through NumPy.

Set OPSMITH_TEST_DRAWS and OPSMITH_TEST_SEED for a wider or a different random campaign.
"""

import inspect
import os
import zlib

import numpy as np
import pytest
from operators.inputs import laid_out, pick
from operators.record import leaves, mapped
from operators.records import BRIEF, IN_PLACE, IS_WIDE, RECORDS, THOROUGH

import opsmith
from opsmith.operators import FAMILIES

DRAWS = int(os.environ.get("OPSMITH_TEST_DRAWS", 3))
SEED = int(os.environ.get("OPSMITH_TEST_SEED", 0))

VARIED = [record for record in THOROUGH if IS_WIDE or not record.costly]

each_record = pytest.mark.parametrize("record", THOROUGH, ids=str)


def takes_out(record):
    return "out" in inspect.signature(record.operator).parameters


def check_into_out(record, call, layout):
    """`layout` arranges each tensor of `out`."""
    with np.errstate(all="ignore"):
        expected = call.to(record.reference)
    expected = np.asarray(expected) if isinstance(expected, np.generic) else expected
    out = mapped(lambda x: layout(np.full(x.shape, 77).astype(x.dtype)), expected)
    found = call.to(record.operator, out=out)
    assert list(map(id, leaves(found))) == list(map(id, leaves(out)))
    record.check(call, out)


def test_every_operator_has_a_record():
    names = set()
    for name in dir(opsmith):
        if isinstance(found := getattr(opsmith, name), opsmith.Kernel):
            names.add(name)
        elif name in FAMILIES:
            names |= {f"{name}.{x}" for x in found.__all__}
    assert names == set(RECORDS)


@each_record
def test_samples(record):
    for call in record.samples(np.random.default_rng(0)):
        before = [np.copy(x) for x in leaves(call.args)]
        record.check(call, call.to(record.operator))
        np.testing.assert_equal([np.copy(x) for x in leaves(call.args)], before)


@pytest.mark.parametrize("record", BRIEF, ids=str)
def test_one_sample(record):
    call = record.samples(np.random.default_rng(0))[0]
    if takes_out(record):
        check_into_out(record, call, lambda x: x)
    else:
        record.check(call, call.to(record.operator))


@pytest.mark.parametrize("record", IN_PLACE, ids=str)
def test_in_place_forms(record):
    rng = np.random.default_rng(SEED)
    for call in [*record.samples(rng), *(record.draw(rng) for _ in range(DRAWS * IS_WIDE))]:
        copy = call.converted(np.copy)
        found = copy.to(record.operator)
        assert list(map(id, found)) == list(map(id, copy.args[0]))
        record.check(call, found)


@each_record
def test_the_interpreter_agrees(record):
    call = record.samples(np.random.default_rng(0))[-1]
    record.check(call, call.to(record.operator.interpret))


@pytest.mark.parametrize("record", [*filter(takes_out, VARIED)], ids=str)
def test_out_is_filled_and_returned(record):
    check_into_out(record, record.samples(np.random.default_rng(0))[0], lambda x: x)


@each_record
def test_invalid_calls_change_nothing(record):
    for call, error, message in record.invalid():
        arrays = [x for x in leaves([*call.args, *call.kwargs.values()]) if hasattr(x, "tobytes")]
        before = [x.tobytes() for x in arrays]
        for run in (record.operator, record.operator.rehearse):
            with pytest.raises(error, match=message):
                call.to(run)
        assert [x.tobytes() for x in arrays] == before, call


@pytest.mark.parametrize("record", VARIED, ids=str)
@pytest.mark.parametrize("number", range(DRAWS))
def test_random_calls(record, number, thread_settings):
    rng = np.random.default_rng([SEED, number, zlib.crc32(record.name.encode())])
    call = record.draw(rng)
    thread_settings.set_grain(pick(rng, [1, 64, thread_settings.GRAIN]))
    if takes_out(record) and rng.random() < 0.3:
        layout = pick(rng, ["contiguous", "permuted", "strided", "reversed", "swapped"])
        check_into_out(record, call, lambda x: laid_out(rng, x, layout))
        return
    bits = set()
    for count in (1, 2, 7):
        thread_settings.set_num_threads(count)
        record.check(call, found := call.to(record.operator))
        bits.add(tuple(x.tobytes() for x in leaves(found)))
    assert len(bits) == 1
