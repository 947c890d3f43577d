"""PyTorch's tensors, autograd and compiler."""

import gc
import runpy
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from integrations.kernels import differences, double_in_place, runs_natively, square_plus
from operators.record import leaves
from operators.records import THOROUGH

import opsmith
from opsmith.gradients import backward_of
from opsmith.ir.dtypes import DType

torch = pytest.importorskip("torch")
close = torch.testing.assert_close


def numbers(*shape, grad=False):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).requires_grad_(grad)


def compiled(function, **options):
    return torch.compile(function, fullgraph=True, backend="aot_eager", **options)


def test_every_dtype_is_read_in_place():
    from opsmith.integrations.pytorch.tensors import LIBRARY

    for dtype in DType:
        x = torch.ones(4, 6, dtype=getattr(torch, dtype.name))[1:, ::2].T
        array = LIBRARY.view(x)
        assert (array.dtype, array.ctypes.data) == (dtype.numpy, x.data_ptr())
        assert array.strides == tuple(n * dtype.size for n in x.stride())
        back = LIBRARY.wrap(array[:])
        assert (back.dtype, back.data_ptr(), back.stride()) == (x.dtype, x.data_ptr(), x.stride())


def test_ordinary_calls_run_no_python():
    x, weight = numbers(9), torch.nn.Parameter(numbers(9))
    for call, expected in [
        (lambda: square_plus(x, x, k=2.0), x * x + 2 * x),
        (lambda: opsmith.sum(x), x.sum()),
        (lambda: opsmith.foreach.div([x, x[:0]], 2), [x / 2, x[:0]]),
        (lambda: differences(x)[1], ((x > 0).int() * (torch.arange(9) < 8), x[:8] @ x[:8])),
    ]:
        close(call(), expected)
        assert runs_natively(call)
        close(call(), expected)
    with torch.no_grad():
        assert runs_natively(lambda: square_plus(x, weight))
    assert square_plus(x, weight).requires_grad


def test_results_are_made_as_tensors():
    @opsmith.kernel
    def results(x, n):
        return np.zeros_like(x), output_tensor((n, 2, n), bool), x[0, 0], n > 0, n, n * 0.5

    x = numbers(5, 7).half().T
    expected = (x * 0, torch.zeros(0, 2, 0).bool(), x[0, 0].float(), *map(torch.tensor, (False, 0)))
    for _ in range(2):
        found = results(x, 0)
        close(found, (*expected, expected[-1].double()))
        assert found[0].stride() == x.stride()
    assert runs_natively(lambda: results(x, 3))
    with pytest.raises(MemoryError, match="shape"):
        results(x, 1 << 25)


def test_layouts_and_lazy_tensors():
    x = numbers(5, 7).bfloat16().T
    for _ in range(2):
        close(square_plus(x, x), (x.float() * x + x).bfloat16())
    x = numbers(9)
    square_plus(x, x)
    close(square_plus(x, x._neg_view()), x * x - x)
    close(square_plus(x, torch._efficientzerotensor(9)), x * x)
    close(square_plus(x, x.numpy()), x * x + x)
    close(square_plus.interpret(x, x), x * x + x)
    assert square_plus(x.to("meta"), x.to("meta")).is_meta


def test_what_is_refused():
    x = numbers(9)
    square_plus(x, x)
    freed = x.clone()
    freed.untyped_storage().resize_(0)
    for bad, says in [
        (x.to_sparse(), "b is sparse"),
        (x.cfloat().conj(), "b has dtype torch.complex64"),
        (freed, "b has no memory"),
    ]:
        with pytest.raises((TypeError, ValueError), match=says):
            square_plus(x, bad)
    with torch._subclasses.FakeTensorMode():
        assert square_plus(*[torch.empty(9, device="cuda")] * 2).is_cuda
        with pytest.raises(TypeError, match="a is on mps"):
            square_plus(*[torch.empty(9, device="mps")] * 2)
    with pytest.raises(ValueError, match=r"shapes \(9,\) and \(3,\) differ"):
        square_plus(x, x[:3])


def test_writes_count_as_new_versions():
    source = numbers(9)
    for write in [
        lambda x: double_in_place(x, source),
        lambda x: double_in_place.interpret(x, source),
        lambda x: opsmith.foreach.div([source], 0.5, out=[x])[0],
    ] * 2:
        x, weight = torch.zeros(9), numbers(9, grad=True)
        product = x * weight
        assert write(x) is x
        close(x, 2 * source)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.sum().backward()
    assert source._version == 0


def test_memory_is_reused_and_released():
    x = numbers(1 << 16)
    square_plus(x, x)
    assert len({square_plus(x, x).data_ptr() for _ in range(5)}) == 1
    before = sys.getrefcount(x), sys.getrefcount(np.dtype("float32"))
    for _ in range(50):
        square_plus(x, x), opsmith.foreach.div([x], 2), opsmith.sum(x)
    assert sys.getrefcount(x) == before[0]
    assert sys.getrefcount(np.dtype("float32")) < before[1] + 50
    x.requires_grad_()
    square_plus(x, x).sum().backward()
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


def loss(x, k):
    steps, (signs, total) = differences(square_plus(x, b=x, k=k))
    return (steps * signs[1:]).sum() + total


def plain_loss(x, k):
    y = x * x + x * k
    return (y.diff()[:-1] * (y[1:-1] > 0)).sum() + (y[:-1] ** 2).sum()


def test_autograd():
    x = numbers(9, grad=True)
    expected = torch.autograd.grad(plain_loss(x, 3.0), x)
    close(torch.autograd.grad(loss(x, 3.0), x), expected)
    close(torch.func.grad(loss)(x, 3.0), expected[0])
    batch = torch.stack([x, 2 * x]).detach()
    gradients = [torch.vmap(torch.func.grad(f), (0, None))(batch, 3.0) for f in (loss, plain_loss)]
    close(*gradients)
    (first,) = torch.autograd.grad(loss(x, 3.0), x, create_graph=True)
    with pytest.raises(opsmith.KernelError, match="not a second"):
        first.sum().backward()
    with pytest.raises(TypeError, match="own"):
        opsmith.grad(opsmith.sum)(x)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError):
        square_plus(torch.autograd.forward_ad.make_dual(x.detach(), x.detach()), x.detach())


def test_gradients_of_lists_and_of_writes():
    x, y = numbers(9, grad=True), numbers(9, grad=True)
    halves = opsmith.foreach.div([x, y, x], 2)
    (halves[0].sum() + 3 * halves[2].sum()).backward()
    close(x.grad, torch.full((9,), 2.0))
    assert y.grad is None or not y.grad.any()
    target, overwrite = x * 1, opsmith.kernel(double_in_place)

    @backward_of(overwrite)
    def _(x, source, cotangent):
        return np.zeros_like(x), double_in_place(np.zeros_like(x), cotangent)

    assert overwrite(target, y) is target
    close(torch.autograd.grad(target.sum(), (x, y)), (torch.zeros(9), torch.full((9,), 2.0)))
    with pytest.raises(RuntimeError, match="leaf Variable"):
        double_in_place(x, y)
    with pytest.raises(opsmith.KernelError, match="shares memory with source"):
        double_in_place(target[1:], target[:-1])

    @opsmith.kernel
    def quietly(x, source):
        x[0] = source[0]

    quietly(target := torch.zeros(9), y)
    with pytest.raises(opsmith.KernelError, match=r"writes x, .* return it too"):
        target.sum().backward()


def test_a_long_list_is_joined_with_its_gradient(monkeypatch):
    monkeypatch.setattr("opsmith.operators.joining.LONG_LIST", 4)  # Which compiles sooner.
    x = numbers(9, 2, grad=True)
    close(joined := opsmith.concatenate([*x[:, None]]), x)
    close(torch.autograd.grad(joined, x, x.detach())[0], x)
    close(opsmith.concatenate([*x.detach()], -1), x.detach().ravel())
    with pytest.raises(ValueError, match=r"tensors\[9\] has shape"):
        opsmith.concatenate([*x, x])


def test_opcheck():
    from opsmith.integrations.pytorch import as_operator

    x = numbers(9, grad=True)
    for call in [(square_plus, x, x.detach(), 2.0), (differences, x), (opsmith.nonzero, x)]:
        assert set(torch.library.opcheck(*as_operator(*call)).values()) == {"SUCCESS"}


def test_gradients_share_no_memory():
    straight = opsmith.kernel(square_plus)
    backward_of(straight)(lambda a, b, k, cotangent: (cotangent, cotangent))
    x, y, cotangent = numbers(9, grad=True), numbers(9, grad=True), numbers(9)
    gradients = torch.autograd.grad(straight(x, y), (x, y), cotangent)
    close(gradients, (cotangent, cotangent))
    assert len({tensor.data_ptr() for tensor in (*gradients, cotangent)}) == 3


def test_one_graph_serves_every_size():
    function = compiled(loss, dynamic=True)
    for size, stance in [(9, "default"), (14, "fail_on_recompile")]:
        x = numbers(size, grad=True)
        with torch.compiler.set_stance(stance):
            value = function(x, 3.0)
        close(value, plain_loss(x, 3.0))
        close(torch.autograd.grad(value, x), torch.autograd.grad(plain_loss(x, 3.0), x))


def test_symbolic_numbers_are_numbers():
    def function(x, k):
        ramp = torch.from_numpy(opsmith.arange(len(x)))
        return opsmith.divide(x, len(x)) + opsmith.multiply(x, k) + ramp

    x = numbers(9)
    close(compiled(function, dynamic=True)(x, 0.5), x / 9 + x / 2 + torch.arange(9))


def test_a_tensor_of_values_has_gradients():
    x, values = numbers(9), torch.tensor([1.0, 2.0], requires_grad=True)
    opsmith.foreach.addcmul([x, x], [x, x], [x, x], values)[1].sum().backward()
    close(values.grad, torch.tensor([0, x @ x]))
    close(opsmith.foreach.addcmul([x, x], [x, x], [x, x], values.detach())[0], x + x * x)


def test_compiling_writes_and_shapes_that_depend_on_data():
    def function(x, out):
        double_in_place(out, x)
        rows = opsmith.nonzero(out.relu())
        return opsmith.sum(rows, axis=0, dtype=torch.int32), rows.shape[0]

    x, out = numbers(9), torch.zeros(9)
    total, count = compiled(function)(x, out)
    close(out, 2 * x)
    close(total, (x > 0).nonzero().sum(0).int())
    assert count == (x > 0).sum()


def test_arrays_stay_arrays_when_compiled():
    array = numbers(9).numpy()
    result = compiled(lambda x: square_plus(x, x))(array)
    assert type(result) is np.ndarray
    close(result, array * array + array)


@pytest.mark.parametrize("record", THOROUGH, ids=str)
def test_every_operator_takes_and_gives_tensors(record):
    from opsmith.integrations.pytorch.tensors import LIBRARY

    call = next(iter(record.samples(np.random.default_rng(0))))
    found = leaves(call.converted(lambda x: LIBRARY.wrap(x.copy())).to(record.operator))
    if not any(isinstance(x, np.ndarray) for x in leaves(call.args)):
        found = [torch.from_numpy(x) for x in found]  # Nothing tells it the caller's kind of array.
    assert all(type(tensor) is torch.Tensor for tensor in found)
    record.check(call, [LIBRARY.view(tensor) for tensor in found])


def test_export_and_subclasses():
    class Model(torch.nn.Module):
        def forward(self, x):
            return square_plus(x, x)

    class Marked(torch.Tensor):
        pass

    x = numbers(9)
    program = torch.export.export(Model(), (x,))
    assert "opsmith.call" in str(program.graph)
    close(program.module()(2 * x), 4 * x * x + 2 * x)
    assert type(square_plus(x.as_subclass(Marked), x)) is Marked


def test_the_example_trains():
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "train.py")
    losses = example["train"](steps=60)
    assert losses[-1] < losses[0] / 3


def test_compiling_is_the_first_use(run_python):
    source = """
        import sys, numpy as np, opsmith
        assert opsmith.sum(np.ones(9, "float32")) == 9
        assert not {"torch", "jax", "dask", "mindspore", "cloudpickle"} & set(sys.modules)
        import torch
        total = torch.compile(lambda x: opsmith.sum(x) + 1, fullgraph=True, backend="eager")
        print(total(torch.ones(9)))
    """
    assert run_python(source) == "tensor(10.)"
