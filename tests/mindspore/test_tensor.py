import copy
import operator
import pickle

import numpy as np
import pytest

import opsmith.mindspore as ms
from opsmith.mindspore import Tensor


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (0.1, ms.float32),
        ([[1, 2.5]], ms.float32),
        ((1, 2), ms.int64),
        (True, ms.bool_),
        (np.float64(1), ms.float64),
        (np.ones(2), ms.float64),
        (np.ones(2, ">u2"), ms.uint16),
        ([Tensor(1), Tensor(2)], ms.int64),
    ],
)
def test_default_dtype(data, dtype):
    assert Tensor(data).dtype is dtype
    assert Tensor(data).shape == np.shape(data)


@pytest.mark.parametrize("arguments", [("1",), (None,), ([1j],), (1, "float33")])
def test_unsupported_elements(arguments):
    with pytest.raises(TypeError, match="not a supported dtype"):
        Tensor(*arguments)


def test_the_constructor_copies_and_from_numpy_shares():
    array = np.zeros((2, 3))
    copied, shared = Tensor(array), Tensor.from_numpy(array)
    array[0, 0] = 7
    assert (copied[0, 0].item(), shared[0, 0].item()) == (0, 7)
    assert shared.asnumpy() is shared.numpy() is np.asarray(shared) is array
    assert not np.shares_memory(np.array(shared), array)
    assert (shared.ndim, shared.size, len(shared)) == (2, 6, 2)


def test_indexing():
    x = Tensor(np.arange(6)).reshape(2, 3)
    x[1][Tensor(0)] = Tensor(9)
    assert x[x > 2].tolist() == [9, 4, 5]
    assert x[:, Tensor([2, 0])].tolist() == [[2, 0], [5, 9]]
    assert [row.tolist() for row in x.T] == [[0, 9], [1, 4], [2, 5]]
    assert f"{x[1, 1].astype(ms.float16):.2f} {x[0]}" == "4.00 [0 1 2]"


@pytest.mark.parametrize(
    ("function", "x", "y", "values", "dtype"),
    [
        (operator.add, Tensor([1], ms.int8), 2, [3], ms.int8),
        (operator.add, Tensor([1]), 0.5, [1.5], ms.float32),
        (operator.sub, 1, Tensor([0.5], ms.bfloat16), [0.5], ms.bfloat16),
        (operator.mul, Tensor([3]), Tensor([2], ms.float16), [6], ms.float16),
        (operator.mul, Tensor([3.0]), np.array([2.0]), [6], ms.float64),
        (operator.truediv, Tensor([1, 1]), Tensor([2, 0]), [0.5, np.inf], ms.float32),
        (operator.floordiv, Tensor([-7]), 2, [-4], ms.int64),
        (operator.pow, 2, Tensor([3]), [8], ms.int64),
        (operator.gt, Tensor([1, 3]), 2, [False, True], ms.bool_),
        (operator.ge, 2, Tensor([1, 2, 3]), [True, True, False], ms.bool_),
        (operator.eq, Tensor([0.1, 0.2]), 0.1, [True, False], ms.bool_),
    ],
)
def test_operators(function, x, y, values, dtype):
    result = function(x, y)
    assert (result.tolist(), result.dtype) == (values, dtype)


def test_numpy_functions_give_arrays():
    x = Tensor([-1.0, 2.0])
    assert type(np.abs(x)) is np.ndarray
    assert type(np.sum(x)) is np.float32
    assert np.allclose(x, [-1, 2])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_cloning(clone):
    assert clone(ms.bool_) is ms.bool_
    assert clone(Tensor([1, 2])).tolist() == [1, 2]


def test_dtypes():
    dtypes = ms.bool_, ms.uint8, ms.int32, ms.bfloat16, ms.float32
    assert " ".join(map(str, dtypes)) == "Bool UInt8 Int32 BFloat16 Float32"
    assert repr(ms.common.dtype.half) == "mindspore.float16"
    assert ms.dtype_to_nptype(ms.dtype.int8) is np.int8


def test_str_is_numpys():
    assert str(Tensor([[1, 2.5]])) == "[[1.  2.5]]"


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        (Tensor(1 / 3), "[], dtype=Float32, value= 0.333333"),
        (Tensor(True), "[], dtype=Bool, value= True"),
        (Tensor([]), "[0], dtype=Float32, value= "),
        (Tensor([True, False]), "[2], dtype=Bool, value= [ True, False]"),
        (Tensor([0.5, -2], ms.float16), "[2], dtype=Float16, value= [ 5.0000e-01, -2.0000e+00]"),
        (Tensor([0.5, -2], ms.bfloat16), "[2], dtype=BFloat16, value= [0.5,  -2]"),
        (
            Tensor([[0.25], [-np.inf]]),
            "[2, 1], dtype=Float32, value=\n[[ 2.50000000e-01],\n [           -inf]]",
        ),
        (Tensor([[[1], [-20]]]), "[1, 2, 1], dtype=Int64, value=\n[[[  1],\n  [-20]]]"),
        (Tensor([0] * 25), "[25], dtype=Int64, value= [" + "0, " * 24 + "\n 0]"),
        (Tensor([0] * 24), "[24], dtype=Int64, value= [" + "0, " * 23 + "0\n ]"),
        (
            Tensor(np.arange(1001)),
            "[1001], dtype=Int64, value= [   0,    1,    2 ...  998,  999, 1000]",
        ),
        (
            Tensor([[0, 1, 2, 100, 4, 5, 6]] * 7),
            "[7, 7], dtype=Int64, value=\n["
            + "[0, 1, 2 ... 4, 5, 6],\n " * 3
            + "...\n "
            + "[0, 1, 2 ... 4, 5, 6],\n " * 2
            + "[0, 1, 2 ... 4, 5, 6]]",
        ),
    ],
    ids=lambda value: "",
)
def test_repr(tensor, text):
    assert repr(tensor) == f"Tensor(shape={text})"
