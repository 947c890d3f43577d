"""Dask's arrays, in this process and on a cluster."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
from integrations.kernels import square_plus
from numpy.exceptions import AxisError
from operators.record import leaves
from operators.records import RECORDS

import opsmith

da = pytest.importorskip("dask.array")
dask = pytest.importorskip("dask")
RNG = np.random.default_rng(0)
X = RNG.uniform(0.5, 1.5, (40, 50)).astype(np.float32)


def check(build, expected, rtol=0):
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed early")):
        lazy = build()
    assert (lazy.dtype, lazy.ndim) == (expected.dtype, expected.ndim)
    np.testing.assert_allclose(lazy.compute(scheduler="sync"), expected, rtol, strict=True)


@pytest.mark.parametrize(
    ("name", "axis", "keepdims"),
    [("sum", None, False), ("mean", 0, False), ("prod", -1, True), ("max", (0, 1), False)],
)
def test_reductions(name, axis, keepdims):
    x = da.from_array(X, ((15, 0, 25), (10,) * 5))
    expected = getattr(np, name)(X.astype(float), axis, keepdims=keepdims).astype(np.float32)
    check(lambda: getattr(opsmith, name)(x, axis, keepdims), expected, 1e-5)


@pytest.mark.parametrize(
    "name", ["add", "minmax", "matmul", "softmax_cross_entropy", "add_rms_norm", "max_pool"]
)
def test_operators_agree_with_their_records(name):
    record = RECORDS[name]
    call = record.samples(np.random.default_rng(0))[0]
    lazy = call.converted(lambda x: da.from_array(x, [-(-n // 2) for n in x.shape]))
    results = leaves(lazy.to(record.operator))
    found = dask.compute(*results, scheduler="sync")
    assert [(x.dtype, x.shape) for x in results] == [(x.dtype, x.shape) for x in found]
    record.check(call, found)


def test_the_first_extreme_wins_whatever_its_block():
    values = np.float32([[0, 1, 7, 0], [7, 7, 0, 0], [0, 0, 0, 7]])
    x = da.from_array(values, ((2, 0, 1), (2, 2)))
    check(lambda: opsmith.argmax(x), np.int64(2))
    check(lambda: opsmith.argmax(da.where(x == 1, np.nan, x)), np.int64(1))
    check(lambda: opsmith.cumsum(x), values.cumsum())


def test_whole_rows_make_blocks_no_larger():
    result = opsmith.softmax(da.zeros((1000, 1000), dtype=np.float32, chunks=100))
    assert result.chunksize == (10, 1000)


def test_partial_results_are_wide():
    halves = da.from_array(np.float16([2048] + [1] * 20), 1)
    check(lambda: opsmith.sum(halves), np.float16(2068))
    check(lambda: opsmith.cumsum(halves)[-1], np.float16(2068))
    check(lambda: opsmith.matmul(halves, np.ones(21, np.float16)), np.float16(2068))
    pixels = da.full(90, 200, dtype=np.uint8, chunks=30)
    check(lambda: opsmith.sum(pixels), np.uint64(18000))
    check(lambda: opsmith.mean(pixels), np.float64(200))
    check(lambda: opsmith.all(pixels), np.True_)


def test_blocks_of_unknown_length():
    values = np.arange(90, dtype=np.uint8)
    x = da.from_array(values, 30)
    check(lambda: opsmith.mean(x[x > 40]), values[41:].mean())
    check(lambda: opsmith.min(x[x > 40]), values[41])
    check(lambda: opsmith.add(x[x > 40], 1), values[41:] + 1)
    check(lambda: opsmith.norm(x[x > 40], 1), values[41:].sum(dtype=float))
    with pytest.raises(ValueError, match="no value"):
        opsmith.min(x[x > 100]).compute()


@pytest.mark.parametrize("chunks", [(2, 3, 4), (1, 2, 7), (3, 6, 7), ((2, 0, 3), (6,), (7,))])
def test_nonzero_is_global_and_in_order(chunks):
    mask = np.random.default_rng(0).random((5, 6, 7)) < 0.3
    x = da.from_array(mask, chunks)
    check(lambda: opsmith.nonzero(x), np.argwhere(mask))
    check(lambda: opsmith.nonzero(x, as_tuple=True)[1], np.nonzero(mask)[1])


def test_premultiply_and_foreach():
    rgb, alpha = RNG.integers(256, size=(8, 10, 3), dtype=np.uint8), np.arange(10, dtype=np.uint8)
    expected = ((rgb * alpha[:, None].astype(int) + 127) // 255).astype(np.uint8)
    lazy = da.from_array(rgb, (4, 5, 2))
    check(lambda: opsmith.premultiply_alpha(lazy, alpha[None], "nearest"), expected)
    x = da.from_array(X, 25)
    check(lambda: opsmith.foreach.div([X, x], [2, 4])[1], X / 4)
    check(lambda: opsmith.foreach.div([X], opsmith.max(x))[0], X / X.max())


def test_mistakes_are_reported_at_once():
    x = da.from_array(X, 25)
    for call, error, says in [
        (lambda: square_plus(x, x), TypeError, "map_blocks"),
        (lambda: opsmith.transpose(x), TypeError, "dask.array's own"),
        (lambda: opsmith.add(x, x[:3]), ValueError, "does not broadcast"),
        (lambda: opsmith.sum(x, 2), AxisError, "axis 2"),
        (lambda: opsmith.max(x[:0], 0), ValueError, "no value"),
        (lambda: opsmith.sum(x, 0, out=np.zeros(50)), TypeError, "cannot write out"),
        (lambda: opsmith.nonzero(x[x[:, 0] > 1]), ValueError, "compute_chunk_sizes"),
        (lambda: opsmith.premultiply_alpha(x, x), TypeError, "rgb has dtype float32"),
    ]:
        with pytest.raises(error, match=says):
            call()


CLUSTER = """
    import os
    import dask.array as da, numpy as np, opsmith
    from distributed import Client

    def main():
        def step(value):
            return value + 1

        @opsmith.kernel
        def raised(block):
            out = output_tensor(block.shape, block.dtype)
            for i in grid(block.shape):
                out[i] = step(block[i])
            return out

        options = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", memory_limit="600MB")
        with Client(n_workers=2, threads_per_worker=1, **options) as client:
            workers = client.run(os.getpid)
            x = da.zeros((40_000, 10_000), dtype="float32", chunks=(400, -1))  # 1.6 GB.
            y = x.map_blocks(raised, meta=x._meta)
            assert (opsmith.sum(y, axis=0).compute() == 40_000).all()
            assert set(client.run(opsmith.get_num_threads).values()) == {1}
            assert client.run(os.getpid) == workers

    if __name__ == "__main__":
        main()
"""


def test_a_cluster_with_less_memory_than_the_data(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.delenv("OPSMITH_NUM_THREADS", raising=False)
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(tmp_path))
    (script := tmp_path / "cluster.py").write_text(textwrap.dedent(CLUSTER))
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr
