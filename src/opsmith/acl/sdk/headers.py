"""The headers, written from the prototypes, the enumerations and the declarations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from opsmith.acl.constants import ENUMS, Status
from opsmith.acl.functions import POINTER_TYPES, RUNTIME, Function, spelled
from opsmith.acl.handles import TABLES
from opsmith.acl.phases import phases
from opsmith.operators.aclnn import Declaration

_RECORDS = """\
typedef struct aclrtMemLocation {
    uint32_t id;
    aclrtMemLocationType type;
} aclrtMemLocation;

typedef struct aclrtPhysicalMemProp {
    aclrtMemHandleType handleType;
    aclrtMemAllocationType allocationType;
    aclrtMemAttr memAttr;
    aclrtMemLocation location;
    uint64_t reserve;
} aclrtPhysicalMemProp;
"""
_RUNTIME, _OPERATORS = "acl/acl.h", "aclnnop/opsmith_operators.h"
_ALIASES = ("acl/acl_base.h", "acl/acl_rt.h", "aclnn/aclnn_base.h", "aclnn/acl_meta.h")
_WITHOUT_OPERATORS = (
    *("addcdiv", "embedding", "ger", "grouped_matmul_v3", "logical_not", "masked_fill_scalar"),
    *("recurrent_gated_delta_rule", "scatter", "sum"),
)
"""Programs include these headers without calling into them."""


def headers(declarations: Sequence[Declaration]) -> dict[str, str]:
    """Each operator's header declares them all, so no program can include the wrong one."""
    operators = [function for each in declarations for function in phases(each)]
    names = (header for each in declarations for header in each.headers)
    named = (f"aclnnop/aclnn_{name}.h" for name in (*names, *_WITHOUT_OPERATORS))
    standard = "stdbool.h", "stddef.h", "stdint.h"
    return {
        _RUNTIME: _header("OPSMITH_ACL_H", standard, [*_types(), *_listed(RUNTIME.values())]),
        _OPERATORS: _header("OPSMITH_ACLNNOP_H", [_RUNTIME], _listed(operators)),
        **dict.fromkeys(_ALIASES, f"#include <{_RUNTIME}>\n"),
        **dict.fromkeys(named, f"#include <{_OPERATORS}>\n"),
    }


def _header(guard: str, includes: Iterable[str], body: Iterable[str]) -> str:
    lines = (
        f"/* Written by Opsmith. */\n#ifndef {guard}\n#define {guard}\n",
        *(f"#include <{name}>" for name in includes),
        '\n#ifdef __cplusplus\nextern "C" {\n#endif\n',
        *body,
        "\n#ifdef __cplusplus\n}\n#endif\n#endif\n",
    )
    return "\n".join(lines)


def _listed(functions: Iterable[Function]) -> list[str]:
    """Parameters are named in comments, since a user's name may be a keyword or a macro in C."""
    lines = []
    for function in functions:
        listed = ", ".join(f"{each.c_type} /* {each.name} */" for each in function.parameters)
        lines.append(f"{spelled(function.returns, function.name)}({listed or 'void'});")
    return lines


def _types() -> Iterator[str]:
    yield "typedef int aclError;\ntypedef int aclnnStatus;\ntypedef uint16_t aclFloat16;"
    for name in POINTER_TYPES:
        yield f"typedef void *{name};"
    for table in TABLES:
        if table.type not in POINTER_TYPES:
            yield f"typedef struct {table.type} {table.type};"
    yield ""
    for name, status in Status.__members__.items():
        yield f"#define {name} {status.value}"
    for name, members in ENUMS.items():
        if members is not Status:
            listed = ",\n".join(f"    {k} = {v}" for k, v in members.__members__.items())
            yield f"\ntypedef enum {name} {{\n{listed}\n}} {name};"
    yield f"\n{_RECORDS}"
