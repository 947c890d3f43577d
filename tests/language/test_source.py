"""Kernels are found wherever they are written, and never in text that Python did not run."""

import importlib
import os
import runpy
import sys

import pytest

from opsmith import KernelError, kernel

TEXT = "def double(x):\n    if x:  # 乘以二\n        return x * 2\n    return 0\n"


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("    ", "\t").encode(),
        f"# coding: gbk\n{TEXT}".encode("gbk"),
        f"\f\n{TEXT}".rstrip().encode(),
    ],
    ids=["CRLF", "BOM", "tabs", "GBK", "form feed"],
)
def test_file_formats(data, tmp_path):
    path = tmp_path / "my 算子 file.py"
    path.write_bytes(data)
    double = kernel(runpy.run_path(str(path))["double"])
    assert double(4) == double.interpret(4) == 8
    with pytest.raises(KernelError, match=r"return x \* 2\n +\^{12}$"):
        double("text")


def test_lambdas_that_share_a_line():
    first, second, nested = (lambda x: x + 1), (lambda x: x + 2), (lambda y: lambda x: x * y)
    assert [kernel(f)(10) for f in (first, second, nested(3))] == [11, 12, 30]
    assert [kernel(f)() for f in (lambda: 1, lambda: 2)] == [1, 2]


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "edited.py").write_text(TEXT, encoding="utf-8")
    yield importlib.import_module("edited")
    del sys.modules["edited"]


def edit(module):
    with open(module.__file__, "w", encoding="utf-8") as file:
        file.write(TEXT.replace("* 2", "* 30"))


def test_a_file_edited_after_decoration(module):
    double = kernel(module.double)
    edit(module)
    assert double(4) == 8
    assert kernel(importlib.reload(module).double)(4) == 120
    assert double(4.0) == 8


def test_a_file_edited_before_it_was_read(module):
    edit(module)
    os.utime(module.__file__, (0, 0))
    with pytest.raises(KernelError, match="has changed since double was imported"):
        kernel(module.double)(4)


def test_a_module_that_pytest_rewrote_and_that_is_then_edited(run_python, tmp_path):
    (tmp_path / "test_edited.py").write_text(
        "import opsmith, pathlib, pytest\n"
        "def test():\n"
        "    path = pathlib.Path(__file__)\n"
        "    path.write_text(path.read_text().replace('x * ' + '2', 'x * 3'))\n"
        "    def same(x):\n"
        "        assert x > 0, 'positive'\n"
        "        return x + 1\n"
        "    def changed(x):\n"
        "        assert x > 0\n"
        "        return x * 2\n"
        "    assert opsmith.kernel(same)(1) == 2\n"
        "    with pytest.raises(opsmith.KernelError, match='has changed'):\n"
        "        opsmith.kernel(changed)(1)\n"
    )
    arguments = ["-q", "-p", "no:cacheprovider", "--rootdir", str(tmp_path), str(tmp_path)]
    printed = run_python(
        f"import pytest; pytest.main({arguments})", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"
    )
    assert "1 passed" in printed


def test_python_dash_c_works_and_exec_names_the_remedy(run_python):
    printed = run_python("""
        import opsmith
        def f(x):
            return x + 1
        print(opsmith.kernel(f)(1))
        exec("\\n\\ndef f(x):\\n    return x + 5")
        try:
            opsmith.kernel(f)(1)
        except opsmith.KernelError as error:
            print(error)
    """)
    assert printed.startswith("2\n")
    assert "define it in a .py file" in printed


def test_notebook_cells(run_python, tmp_path):
    cells = [
        "import math, opsmith\ndef step(x):\n    return math.floor(x) + 1",
        "%time pass\n@opsmith.kernel\ndef k(x):\n    return step(x) * 2\nfirst = k(1.5)",
        "def step(x):\n    return x + 10",
        "print(first, k(1.5), k.interpret(1.5))",
    ]
    source = f"""
        from IPython.core.interactiveshell import InteractiveShell
        for cell in {cells}:
            InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
    """
    assert run_python(source, IPYTHONDIR=str(tmp_path)).endswith("4 23.0 23.0")
