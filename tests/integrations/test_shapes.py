"""The shapes of results, found without running or compiling."""

import numpy as np
import pytest
from operators.record import leaves
from operators.records import THOROUGH

from opsmith import KernelError, kernel
from opsmith.integrations.plans import plan
from opsmith.jit.frameworks import Call


def shapes(function, *arguments):
    found, given = plan(Call(kernel(function), arguments, False))
    return found.shapes(given)


def padded(x):
    n = 1
    while n < len(x):
        n *= 2
    return output_tensor(n, x.dtype)


def counted(x):
    n = 0
    for i in range(len(x)):
        if i % 3 == 1:
            continue
        if i > 7:
            break
        n += i
    return output_tensor((n, len(x[1::2])), x.dtype)


def branched(x):
    if len(x) > 4:
        return output_tensor(len(x) - 4, x.dtype)
    return output_tensor(max(len(x), 2) if len(x) else int(2.5**2), x.dtype)


def searched(x):
    out = output_tensor(ceil_div(len(x), 4), x.dtype)
    for i in range(len(x)):
        if x[i] > 0:
            return out
    return out


@pytest.mark.parametrize("function", [padded, counted, branched, searched])
def test_shapes_are_those_of_a_run(function):
    for size in (0, 1, 5, 12):
        x = np.zeros(size)
        assert shapes(function, x) == [kernel(function).interpret(x).shape]


@pytest.mark.parametrize("record", THOROUGH, ids=str)
def test_every_operator_has_the_shapes_of_its_reference(record):
    for call in record.samples(np.random.default_rng(0)):
        values = record.operator._values(call.args, call.kwargs)
        found, given = plan(Call(record.operator, values, False))
        with np.errstate(all="ignore"):
            expected = [np.asarray(x) for x in leaves(call.to(record.reference))]
        assert found.dtypes == [x.dtype for x in expected]
        for shape, x in zip(found.shapes(given), expected, strict=True):
            assert all(n in (None, m) for n, m in zip(shape, x.shape, strict=True))


def test_what_depends_on_cells_is_unknown():
    def until_zero(x):
        n = 0
        for i in range(len(x)):
            if x[i] == 0:
                break
            n += 1
        return output_tensor((n, len(x)), x.dtype)

    def either(x):
        if x[0] > 0:
            return output_tensor((1, 2), x.dtype)
        assert len(x) == 1
        return output_tensor((3, 2), x.dtype)

    def helped(x):
        def length():
            if x[0] > 0:
                return 1
            return 2

        return output_tensor((length(), 2), x.dtype)

    huge = np.broadcast_to(0.0, 2**40)
    assert shapes(until_zero, huge) == [(None, 2**40)]
    assert shapes(either, huge) == shapes(helped, huge) == [(None, 2)]


def test_numbers_and_captures_count():
    size = 3

    @kernel
    def made(n):
        return output_tensor((n, size), "int8")

    for size in (3, 4):
        found, given = plan(Call(made, (size + 1,), False))
        assert found.shapes(given) == [(size + 1, size)]
    with pytest.raises(ValueError, match="negative"):
        found.shapes([-1])


def test_results_must_be_of_one_kind():
    def early(x):
        return x[0] if len(x) else 0

    def mixed(x):
        if x[0]:
            return x
        return 1

    assert shapes(early, np.ones(0)) == [()]
    with pytest.raises(KernelError, match="different kinds of result"):
        shapes(mixed, np.ones(1))
