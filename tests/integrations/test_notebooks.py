"""A real IPython kernel."""

import pickle

import pytest

manager = pytest.importorskip("jupyter_client.manager")
pytest.importorskip("ipykernel")

CELL = """
@opsmith.kernel
def scaled(x):
    out = output_tensor(x.shape, x.dtype)
    for i in range(len(x)):  # <all of them>
        out[i] = x[i] * {}
    return out
scaled(np.arange(3)).tolist()
"""


def test_a_notebook(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    with manager.run_kernel(kernel_name="python3", cwd=tmp_path) as client:

        def run(cell):
            outputs = []
            reply = client.execute_interactive(cell, output_hook=outputs.append, timeout=120)
            assert reply["content"]["status"] == "ok", reply["content"]
            return next((x["content"]["data"] for x in outputs if "data" in x["content"]), None)

        run("import pickle, numpy as np, opsmith")
        assert run(CELL.format(2))["text/plain"] == "[0, 2, 4]"
        assert run(CELL.format(3))["text/plain"] == "[0, 3, 6]"
        shown = run("scaled.explain(np.arange(3))")
        rows = shown["text/html"].split("<tr")[1:]
        assert len(rows) == 5 and "def scaled(x):" in rows[0]
        assert "&lt;all of them&gt;" in rows[2] and "vectorised" in rows[2]
        assert "vectorised" in shown["text/plain"]
        run("with open('kernel', 'wb') as file: pickle.dump(scaled, file)")
    assert pickle.loads((tmp_path / "kernel").read_bytes())([1, 2, 3]).tolist() == [3, 6, 9]
