import os
import runpy
import signal
import sys
import sysconfig
from pathlib import Path

import pytest
from click.testing import CliRunner

from opsmith.acl.sdk import toolchain
from opsmith.cli import commands

ROOT = Path(__file__).parents[2]

PROGRAM = """\
#include <cstdio>
#include <cstdlib>
#include "acl/acl.h"
#include "my 设置.h"

// 在 main 之后释放
struct Late {
    void *memory = nullptr;
    ~Late() { aclrtFree(memory); }
} late;

int main(int argc, char **argv) {
    aclrtSetDevice(0);
    aclrtMalloc(&late.memory, 8, ACL_MEM_MALLOC_HUGE_FIRST);
    std::printf("%d %s\\n", NUMBER, aclrtGetSocName());
    if (argc > 1) aclrtMemset(late.memory, 9, 0, 9);
    if (argc > 2) std::abort();
    return argc > 1 ? std::atoi(argv[1]) : 0;
}
"""


def test_the_cmake_example(sdk, command, tmp_path):
    settings = os.environ | {"ASCEND_TOOLKIT_HOME": str(sdk)}
    for words in (["-S", ROOT / "examples/ascend", "-B", tmp_path], ["--build", tmp_path]):
        status, printed, errors = command("cmake", *words, env=settings)
        assert status == 0, printed + errors
    assert command("opsmith", "run", "--strict", tmp_path / "normalize") == (0, "0.80\n0.96\n", "")


def test_the_library_joins_a_running_python(sdk, run_python):
    printed = run_python(f"""
        import ctypes, datetime, faulthandler
        from opsmith import acl

        faulthandler.dump_traceback_later(60, exit=True)
        library = ctypes.CDLL({str(sdk / f"lib64/libopapi{toolchain.SUFFIX}")!r})
        datetime.datetime_CAPI.__class__  # This sets the field that cffi would wait on.
        stream = ctypes.c_void_p()
        print(library.aclrtSetDevice(0), library.aclrtCreateStream(ctypes.byref(stream)))
        acl.aclrtDestroyStream(stream.value)
        print(library.aclrtSynchronizeStream(stream))
    """)
    assert printed.split() == ["0", "0", "200005"]


def test_running_a_source_file(command, tmp_path):
    source, header = tmp_path / "a 程序.cpp", tmp_path / "my 设置.h"
    source.write_text(PROGRAM, encoding="utf-8-sig", newline="\r\n")
    header.write_text("#define NUMBER 1\n")
    compiler = tmp_path / "counting"
    compiler.write_text('#!/bin/sh\necho >> "$0.log"\nexec c++ "$@"\n')
    compiler.chmod(0o700)

    def run(*words):
        return command("opsmith", "run", *words, env=os.environ | {"CXX": str(compiler)})

    finding = "opsmith: aclrtMemset: devPtr spans bytes 0 to 9 of an allocation of 8 [100000]\n"
    assert run("--strict", "--soc", "Ascend310P3", source) == (0, "1 Ascend310P3\n", "")
    assert run(source, "0") == (0, "1 Ascend910B3\n", finding)
    assert run("--strict", source, "0") == (1, "1 Ascend910B3\n", finding)
    assert run("--strict", source, "7")[0] == 7
    assert run(source, "0", "abort")[0] == 128 + signal.SIGABRT
    assert compiler.with_suffix(".log").read_text() == "\n"
    header.write_text("#define NUMBER 2\n")
    assert run(source)[1] == "2 Ascend910B3\n"
    header.write_text("#error 错误\n")
    status, _, errors = run(source)
    assert status == 1
    assert "#error" in errors
    assert errors.endswith("a 程序.cpp could not be built\n")


def test_a_python_program_can_be_strict(command, tmp_path):
    (file := tmp_path / "leak.py").write_text("from opsmith import acl\nacl.aclrtMallocHost(5)")
    leak = "opsmith: exit: never released: 1 aclrtMallocHost (5 bytes)\n"
    assert command("opsmith", "run", "--strict", file) == (1, "", leak)


def failure(*words):
    result = CliRunner().invoke(commands, list(map(str, words)))
    assert result.exit_code in (1, 2)
    assert isinstance(result.exception, SystemExit)
    return result.output


def test_what_is_missing_is_named_with_its_remedy(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("CC", "no-such-compiler")
        assert "no C compiler called no-such-compiler: install" in failure("sdk", tmp_path)
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    variables = {"LDVERSION": "3.99", "LIBDIR": str(tmp_path)}
    monkeypatch.setattr(sysconfig, "get_config_var", variables.get)
    assert "--enable-shared" in failure("sdk", tmp_path)
    assert not os.listdir(tmp_path)


def test_another_toolkit_is_not_overwritten(tmp_path):
    (tmp_path / "include/acl").mkdir(parents=True)
    assert "did not write" in failure("sdk", tmp_path)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("pass", "declares no operator"),
        ("aclnn('Nonzero', abs)", "aclnnNonzero is already declared"),
        ("aclnn('A();B', abs)", "cannot be a name in C"),
        (
            "aclnn('Short', lambda x, y: x, x=tensor())",
            "no argument is declared for the kernel's y",
        ),
    ],
)
def test_a_bad_file_of_declarations(source, cause, tmp_path):
    (file := tmp_path / "ops.py").write_text(f"from opsmith.operators.aclnn import *\n{source}")
    assert cause in failure("sdk", tmp_path / "sdk", "--with", file)


def test_an_unknown_soc():
    assert "not a known SoC" in failure("run", "--soc", "Ascend1", __file__)


def test_the_table_of_functions_is_current():
    tool = runpy.run_path(ROOT / "tools/acl_reference.py")
    assert tool["PAGE"].read_text() == tool["page"](), "run tools/acl_reference.py"
