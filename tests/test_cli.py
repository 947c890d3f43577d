import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from opsmith.cli import commands
from opsmith.runtime import cache

PROGRAM = """\
import mindspore as ms
import mindspore.common.dtype as mstype
import mindspore.ops as ops
from mindspore.ops.op_info_register import DataType

import opsmith.mindspore

@ops.ms_hybrid
def square(a):
    # 逐元素平方
    b = output_tensor(a.shape, dtype=a.dtype)
    for i in grid(a.shape):
        b[i] = a[i] * a[i]
    return b

assert ms is opsmith.mindspore and ms.__spec__.name == "opsmith.mindspore"
print(ops.Custom(square)(ms.Tensor([1, 2, 3], mstype.int32)))
"""


def python(*arguments, folder):
    result = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=60
    )
    return result.returncode, result.stdout, result.stderr


def opsmith(*arguments, folder):
    return python("-m", "opsmith", *arguments, folder=folder)


def test_a_program_saved_on_windows_runs_although_mindspore_is_installed(tmp_path):
    file = tmp_path / "my 算子" / "square it.py"
    file.parent.mkdir()
    (file.parent / "mindspore.py").write_text("raise SystemExit('the real one')")
    file.write_text(PROGRAM.replace("    ", "\t"), encoding="utf-8-sig", newline="\r\n")
    assert opsmith("run", file, folder=tmp_path) == (0, "[1 4 9]\n", "")


@pytest.mark.parametrize(
    "source",
    [
        "print(sys.argv, sys.path[0], __name__, __file__, __spec__, sorted(globals()))\nexit(3)",
        "import atexit\nx = 1\natexit.register(lambda: print(sys.modules['__main__'].x))",
        "def f():\n    raise EOFError('inner') from KeyError(1)\nf()",
        "sys.excepthook = lambda *error: print(error[2].tb_lineno)\n1 / 0",
        "raise KeyboardInterrupt",
        "sys.exit('a message')",
        "def f(:",
    ],
)
def test_a_program_runs_as_under_python(source, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "program.py").write_text(f"import sys\n{source}\n")
    arguments = "sub/program.py", "--help", "--", "-x", "a b"
    assert opsmith("run", *arguments, folder=tmp_path) == python(*arguments, folder=tmp_path)


def test_unsupported_names(run_python):
    printed = run_python("""
        from opsmith.mindspore import aliases

        aliases.install()
        for line in (
            "import mindspore.dataset",
            "import mindspore.ops.composite",
            "import mindspore; mindspore.ops.Conv2D",
            "from mindspore import Parameter",
        ):
            try:
                exec(line)
            except (ImportError, AttributeError) as error:
                print(error)
    """).splitlines()
    assert [line.partition(":")[0] for line in printed[:3]] == [
        f"Opsmith does not provide mindspore.{name}"
        for name in ("dataset", "ops.composite", "ops.Conv2D")
    ]
    assert printed[3].startswith("cannot import name 'Parameter' from 'opsmith.mindspore'")


@pytest.mark.parametrize(
    ("name", "message"), [("absent.py", "does not exist"), ("notes.txt", "is not a .py, .c or")]
)
def test_a_file_that_cannot_run(name, message, tmp_path):
    (tmp_path / "notes.txt").touch()
    status, _, errors = opsmith("run", name, folder=tmp_path)
    assert status == 2
    assert message in errors
    assert "Traceback" not in errors


@pytest.mark.parametrize("line", [1, 3])
def test_a_comment_in_an_undeclared_encoding(line, tmp_path):
    file = tmp_path / "program.py"
    file.write_text("\n" * (line - 1) + "# 平方", encoding="gbk")
    result = CliRunner().invoke(commands, ["run", os.fspath(file)])
    assert result.exit_code == 1
    assert "save it as UTF-8" in result.output


def test_info_and_clearing_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", os.fspath(tmp_path))
    cache.store("key", b"code")
    report = CliRunner().invoke(commands, ["info"]).output
    facts = dict(line.split(None, 1) for line in report.splitlines())
    assert facts["cache"] == str(tmp_path)
    assert facts["entries"].startswith("1 ")
    assert facts["vectors"] in ("128 bits", "256 bits", "512 bits")
    assert CliRunner().invoke(commands, ["cache", "clear"]).output.startswith("Removed 1 entry")
    assert cache.load("key") == []


@pytest.mark.parametrize(("arguments", "status"), [(["info"], 0), (["cache", "clear"], 1)])
def test_a_cache_with_no_home(arguments, status, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", "~no-such-user/cache")
    result = CliRunner().invoke(commands, arguments)
    assert result.exit_code == status
    assert "set OPSMITH_CACHE_DIR" in result.output
