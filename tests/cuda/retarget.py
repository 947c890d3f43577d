"""The LLVM that becomes PTX, rewritten to run on the emulated processor.

Each kernel becomes a coroutine, which suspends at barriers and shuffles.
"""

import itertools
import re

from cuda.processor import DONE, FRAME_BYTES, Access, library

from opsmith.backends.llvm import machine
from opsmith.backends.llvm.builder import Module
from opsmith.backends.llvm.target import host

_SUPPORT = """
@incoming = external global [16 x i8]
declare ptr @reach(i64, ptr, i64, i64)
declare void @wait(i64, i64, i64, i64, i64)
declare i32 @received(i64)
define void @resume(ptr %frame) {
  call void @llvm.coro.resume(ptr %frame)
  ret void
}
"""
_KERNEL = re.compile(
    r'define ptx_kernel void @"(\w+)"\((.*?)\)\s*(?:nounwind\s*)?\{\n(.*?\n)(.*?)\n\}', re.S
)
_TABLE = re.compile(r".* byval\(\[(\d+) x i64\]\) (%\S+)")
_SHARED = re.compile(r'(@"\w+") = internal addrspace\(3\) global \[(\d+) x i8\].*')
_ACCESS = re.compile(r"\b(load|store|atomicrmw \w+) (.*?)ptr addrspace\([13]\) (%\S+?),(.*)")
_TYPE = re.compile(r"(?:<(\d+) x )?(i\d+|float|double)")
_INTRINSIC = re.compile(r'(?:(%\S+) = )?call \w+ @"llvm\.nvvm\.([\w.]+)"\((.*)\)')
_SHARED_LIMIT, _PARAMETER_LIMIT = 48 << 10, 4096


def load(source, allocate_shared):
    """A library with `resume` and each kernel, and the sizes of each kernel's parameters."""
    sizes, taken = dict(_SHARED.findall(source)), {}

    def kernel(match):
        name, parameters, label, body = match.groups()
        if table := _TABLE.fullmatch(parameters):
            taken[name], loads = (
                [8 * int(table[1])],
                f"{table[2]} = bitcast ptr %parameters to ptr\n",
            )
        else:
            words = re.findall(r"i64 (%[^,]+)", parameters)
            taken[name], loads = [8] * len(words), "".join(map(_loading, enumerate(words)))
        assert sum(taken[name]) <= _PARAMETER_LIMIT
        assert sum(int(size) for symbol, size in sizes.items() if symbol in body) <= _SHARED_LIMIT
        return _coroutine(name, label + loads, body)

    source = _KERNEL.sub(kernel, _SHARED.sub("", source))
    for symbol, size in sizes.items():
        source = source.replace(symbol, f"inttoptr (i64 {allocate_shared(int(size))} to ptr)")
    source = re.sub(r" addrspace\([13]\)|declare .*llvm\.nvvm.*|target triple.*", "", source)
    module = Module(host())
    module.raw = f'target triple = "{host().triple}"\n{source}{_SUPPORT}'
    imports = {name: library()[name] for name in ("reach", "wait", "received", "incoming")}
    return machine.Library(machine.object_code(module), ["resume", *taken], imports), taken


def _loading(numbered):
    n, word = numbered
    return f"%at{n} = getelementptr i64, ptr %parameters, i64 {n}\n{word} = load i64, ptr %at{n}\n"


def _coroutine(name, start, body):
    sites = itertools.count(1)
    lines = "\n".join(_line(line.strip(), next(sites)) for line in body.splitlines())
    return f"""
define ptr @{name}(ptr %parameters, ptr %frame, i64 %thread, i64 %block) presplitcoroutine {{
{start}
%id = call token @llvm.coro.id(i32 64, ptr null, ptr null, ptr null)
%size = call i64 @llvm.coro.size.i64()
%fits = icmp ule i64 %size, {FRAME_BYTES}
%room = select i1 %fits, ptr %frame, ptr null
%handle = call ptr @llvm.coro.begin(token %id, ptr %room)
{lines}
suspended:
call void @llvm.coro.end(ptr %handle, i1 false, token none)
ret ptr %handle
}}"""


def _line(line, site):
    if line == "ret void":
        return f"call void @wait(i64 %thread, i64 {DONE}, i64 0, i64 0, i64 0)\nbr label %suspended"
    if match := _ACCESS.search(line):
        kind, before, pointer, after = match.groups()
        lanes, element = _TYPE.search(before or after).groups()
        size = int(lanes or 1) * int({"float": 32, "double": 64}.get(element) or element[1:]) // 8
        access = Access[kind.split()[0].removesuffix("rmw").upper()]
        operands = f"i64 %thread, ptr {pointer}, i64 {size}, i64 {access.value}"
        checking = f"%at.{site} = call ptr @reach({operands})"
        if access is Access.STORE:
            checking = f"store {before}ptr @incoming, align 1\n{checking}"
        after = re.sub(r"align \d+", "align 1", after)
        return f"{checking}\n{line[: match.start()]}{kind} {before}ptr %at.{site},{after}"
    if not (match := _INTRINSIC.match(line)):
        return line
    result, name, arguments = match[1], match[2], match[3].split(", ")
    match name, arguments:
        case "read.ptx.sreg.tid.x", _:
            return f"{result} = trunc i64 %thread to i32"
        case "read.ptx.sreg.ctaid.x", _:
            return f"{result} = trunc i64 %block to i32"
        case "barrier.cta.sync.aligned.all", ["i32 0"]:
            return _waiting(site, "i32 0", "i32 0", "i32 0")
        case "bar.warp.sync", [mask]:
            return _waiting(site, mask, "i32 0", "i32 0")
        case "shfl.sync.bfly.i32", [mask, value, distance, "i32 31"]:
            return (
                f"{_waiting(site, mask, value, distance)}{result} = call i32 @received(i64 %thread)"
            )
    raise NotImplementedError(line)


def _waiting(site, *operands):
    widening = "".join(f"%word{site}.{n} = zext {x} to i64\n" for n, x in enumerate(operands))
    words = ", ".join(f"i64 %word{site}.{n}" for n in range(len(operands)))
    return f"""{widening}call void @wait(i64 %thread, i64 {site}, {words})
%how{site} = call i8 @llvm.coro.suspend(token none, i1 false)
switch i8 %how{site}, label %suspended [i8 0, label %resumed{site}]
resumed{site}:
"""
