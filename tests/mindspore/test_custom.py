import numpy as np
import pytest

import opsmith.mindspore as ms
from opsmith.mindspore import Tensor, nn, ops
from opsmith.mindspore.ops import CustomRegOp, DataType, custom_info_register

X = Tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
DOUBLED = [[2, 4, 6], [8, 10, 12]]


def scale(a, factor):
    """Undecorated, so that each test can decorate it."""
    b = output_tensor(a.shape, dtype=a.dtype)
    for i in grid(a.shape):
        b[i] = a[i] * factor
    return b


def record(default=None, kind="float"):
    return (
        CustomRegOp()
        .input(0, "a")
        .output(0, "b")
        .attr("factor", "required", kind, default)
        .dtype_format(DataType.F32_Default, DataType.F32_Default)
        .target("Ascend")
        .get_op_info()
    )


@pytest.mark.parametrize("decorator", [ops.kernel, ops.ms_kernel, ops.ms_hybrid])
def test_decorators(decorator):
    for decorate in decorator, decorator(), decorator(reg_info=record(), compile_attrs={"a": 1}):
        assert ops.Custom(decorate(scale))(X, 2.0).tolist() == DOUBLED


def test_a_kernel_gives_the_callers_kind_of_array():
    kernel = ops.kernel(scale)
    for run in kernel, kernel.interpret:
        assert type(run(X, 2.0)) is Tensor
        assert type(run(X.asnumpy(), 2.0)) is np.ndarray
        assert run(X, 2.0).tolist() == DOUBLED


@pytest.mark.parametrize(
    ("function", "func_type"),
    [
        (ops.kernel(scale), "hybrid"),
        (scale, "akg"),
        (lambda a, k: np.dot(a, a.dtype.type(k)), "pyfunc"),
    ],
)
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        (None, None),
        ((2, 3), ms.float32),
        ([-1, 3], np.float32),
        (((2, 3),), (ms.float32,)),
        (lambda a, _: a, lambda a, _: a),
    ],
)
def test_forms(function, func_type, shape, dtype):
    result = ops.Custom(function, shape, dtype, func_type)(X, 2.0)
    assert (result.tolist(), result.dtype) == (DOUBLED, ms.float32)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"out_shape": (3, 2)}, ValueError, r"declares \(3, 2\), but scale returned \(2, 3\)"),
        ({"out_shape": ()}, ValueError, r"declares \(\), but"),
        ({"out_shape": lambda a, _: (a, a)}, ValueError, r"declares \(2, 3\) and \(2, 3\)"),
        ({"out_shape": lambda a, _: a[0]}, TypeError, "must give a shape, not 2"),
        ({"out_dtype": ms.float16}, TypeError, "declares Float16, but scale returned Float32"),
        ({"func_type": "aot"}, ValueError, "not 'aot'"),
        ({"reg_info": CustomRegOp()}, TypeError, "get_op_info"),
        ({"reg_info": record("two")}, ValueError, "factor, 'two', is not of type 'float'"),
    ],
)
def test_mistakes(keywords, error, message):
    with pytest.raises(error, match=message):
        ops.Custom(scale, **keywords)(X, 2.0)


def test_attributes_default_to_their_registered_values():
    def twice(a, factor):
        return a * factor

    for operator in (
        ops.Custom(scale, func_type="akg", reg_info=record("2.0")),
        ops.Custom(ops.kernel(reg_info=record("2.0"))(scale)),
        ops.Custom(custom_info_register(record("2", "int"))(twice), func_type="pyfunc"),
    ):
        assert operator(X).tolist() == DOUBLED
        assert operator(X, 1.0).tolist() == X.tolist()


def test_several_outputs_with_an_updated_input_and_mindspores_dtypes():
    @ops.kernel
    def accumulate(a):
        halves = output_tensor(a.shape, ms.float16)
        for i in range(1, a.shape[0]):
            a[i] += a[i - 1]
            if a.dtype == ms.int32:
                halves[i] = ms.float32(a[i]) / 2
        return a, halves, a[0]

    x = Tensor([1, 2, 4], ms.int32)
    operator = ops.Custom(accumulate, lambda a: (a, a, []), lambda a: (a, ms.float16, a))
    assert [each.tolist() for each in operator(x)] == [[1, 3, 7], [0, 1.5, 3.5], 1]
    assert x.tolist() == [1, 3, 7]


def test_a_pyfunc_gets_arrays_and_may_return_nothing():
    seen = []
    assert ops.Custom(seen.extend, (), (), "pyfunc")((X, X)) is None
    assert [type(each) for each in seen] == [np.ndarray] * 2


def test_cell():
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.scale = ops.Custom(scale, func_type="akg", bprop=print)

        def construct(self, x):
            return self.scale(x, 3.0) - x

    assert Net().set_train(False)(X).tolist() == DOUBLED
    assert Net().scale.bprop is print


def test_context(monkeypatch):
    monkeypatch.setattr(ms.context, "_settings", {})
    ms.context.set_context(mode=ms.GRAPH_MODE, save_graphs=False)
    ms.set_device("Ascend")
    assert (ms.get_context("mode"), ms.get_context("device_target")) == (0, "Ascend")
    with pytest.raises(ValueError, match="not 'TPU'"):
        ms.set_context(device_target="TPU")
