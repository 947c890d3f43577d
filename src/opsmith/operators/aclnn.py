"""Declaring that a kernel is also a two-phase `aclnn` operator.

A declaration is data. `opsmith.acl` makes both phases, the C header and the docs' row from it.
"""

from __future__ import annotations

import enum
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from opsmith.ir.dtypes import DType
from opsmith.language.elements import require_dtype
from opsmith.runtime.dispatch import MAX_PARAMETERS

PARAM_INVALID, TILING_ERROR = 161002, 561002
INT4 = "int4"


class Product(enum.Enum):
    """A series of devices, with the pattern of its SoC names."""

    INFERENCE = "Atlas inference", r"Ascend310P\d?"
    INFERENCE_A2 = "Atlas 200I/500 A2", r"Ascend310B\d?"
    TRAINING = "Atlas training", r"Ascend910((Pro|Premium)?[AB])?"
    A2 = "Atlas A2", r"Ascend910B\d[\w-]*"
    A3 = "Atlas A3", r"Ascend910_93\w*"
    ASCEND_950 = "Ascend 950", r"Ascend950\w*"

    def __str__(self) -> str:
        return self.value[0]


class Argument(NamedTuple):
    """One parameter of the first phase, and the rules that it obeys."""

    type: str
    """As C spells it. Scratch has none."""
    reads: bool = True
    writes: bool = False
    optional: bool = False
    passed: bool = True
    """Whether the kernel gets it."""
    only: tuple[Any, ...] = ()
    """The values that are supported, if not all are."""
    axes: bool = False
    measure: Callable[..., tuple[Sequence[int], Any]] | None = None

    dtypes: tuple[str, ...] = ()
    contiguous: bool = False
    max_rank: int = 64
    formats: tuple[str, ...] = ()
    """The blocked formats, such as "FRACTAL_NZ", that it may be tagged with."""
    uniform: bool = False
    """Whether the tensors of a list must share one dtype."""
    like: str = ""
    """The parameter whose dtype it must have."""
    holds: Callable[..., Any] | None = None
    """Gives the shape, or a list's shapes, in which the kernel sees its first elements."""
    single: bool = False
    """Whether it must have one element, which the kernel sees as a tensor with no axes."""
    resized: bool = False
    """Whether the kernel returns the shape that its descriptor then takes."""

    @property
    def kind(self) -> str:
        """Its type, without `const` or a pointer."""
        return self.type.removeprefix("const ").rstrip(" *")


class Declaration(NamedTuple):
    name: str
    kernel: Callable[..., Any]
    arguments: Mapping[str, Argument]
    headers: tuple[str, ...]
    planners: tuple[str, ...]
    """The names of the first phase."""
    check: Callable[..., None] | None
    shape_status: int
    products: tuple[Product, ...]
    limits: Callable[..., Iterable[str]] | None
    module: str
    file: str

    @property
    def listed(self) -> dict[str, Argument]:
        """The arguments that C passes."""
        return {name: each for name, each in self.arguments.items() if each.type}


DECLARATIONS: dict[str, Declaration] = {}

SCALAR, SCALARS = Argument("const aclScalar *"), Argument("const aclScalarList *")
INT_ARRAY = Argument("const aclIntArray *")
FLOAT_ARRAY = Argument("const aclFloatArray *")
BOOL_ARRAY = Argument("const aclBoolArray *")
AXES = INT_ARRAY._replace(axes=True)
"""An empty array means every axis, and reaches the kernel as None."""
INT8, INT32, INT64 = Argument("int8_t"), Argument("int32_t"), Argument("int64_t")
FLOAT, DOUBLE, BOOL = Argument("float"), Argument("double"), Argument("bool")
STRING, DTYPE = Argument("const char *"), Argument("aclDataType")


def tensor(*dtypes: Any, **rules: Any) -> Argument:
    """An input. With no dtypes it takes those that the kernel does."""
    names = tuple(INT4 if str(x) == INT4 else _named(x) for x in dtypes)
    return Argument("const aclTensor *", dtypes=names)._replace(**rules)


def output(*dtypes: Any, **rules: Any) -> Argument:
    return tensor(*dtypes, **{"type": "aclTensor *", "reads": False, "writes": True} | rules)


def in_place(argument: Argument) -> Argument:
    """A tensor or a list that is both an input and an output."""
    pointer = argument.type.replace("const aclTensor *", "aclTensor *")
    return argument._replace(type=pointer, reads=True, writes=True)


def list_of(argument: Argument) -> Argument:
    return argument._replace(type="const aclTensorList *")


def optional(argument: Argument) -> Argument:
    """A pointer that may be null. The kernel then gets None."""
    return argument._replace(optional=True)


def unused(argument: Argument, *only: Any) -> Argument:
    """What the kernel does not get. If values are given (None for null), others are refused."""
    return argument._replace(passed=False, optional=True, only=only)


def scratch(measure: Callable[..., tuple[Sequence[int], Any]]) -> Argument:
    """A tensor in the workspace, which C does not pass. `measure` gives its shape and dtype."""
    return Argument("", measure=measure)


def aclnn(
    name: str,
    kernel: Callable[..., Any],
    /,
    *,
    header: str = "",
    planner: str = "",
    check: Callable[..., None] | None = None,
    shape_status: int = PARAM_INVALID,
    products: Iterable[Product] = Product,
    limits: Callable[..., Iterable[str]] | None = None,
    **arguments: Argument,
) -> None:
    """Declare `aclnn<name>`, whose first phase takes these arguments in this order.

    Each goes to the kernel's parameter of that name. The other inputs fill its other parameters in
    order. The other outputs fill its `Output` parameters, and then take what it returns.

    `header` has the X of each `aclnnop/aclnn_X.h`, and `planner` another name for the first phase.
    `check` raises TypeError or ValueError for what the kernel would accept and the operator must
    not. `limits` yields what the device called `product` would refuse. They, `holds` and `measure`
    name the arguments they want, and must not read cells. A wrong shape returns `shape_status`.
    """
    full = f"aclnn{name}"
    for word in (name, *arguments, *header.split(), *planner.split()):
        if not (word.isascii() and word.isidentifier()):
            raise ValueError(f"{full}: {word!r} cannot be a name in C")
    if len(arguments) > MAX_PARAMETERS:
        raise ValueError(f"{full}: an operator has at most {MAX_PARAMETERS} arguments")
    for word, argument in arguments.items():
        if not isinstance(argument, Argument):
            raise TypeError(f"{full}: {word} must be tensor(), output(), INT64 or the like")
        if argument.like and argument.like not in arguments:
            raise ValueError(f"{full}: {word} is like {argument.like}, which is not a parameter")
        if argument.resized and ("List" in argument.type or not argument.contiguous):
            raise ValueError(f"{full}: {word} is resized, so it must be one contiguous tensor")
    caller = sys._getframe(1).f_globals
    module, file = caller.get("__name__", ""), caller.get("__file__", "")
    if full in DECLARATIONS and DECLARATIONS[full].file != file:
        raise ValueError(f"{full} is already declared, in {DECLARATIONS[full].file}")
    headers = header.split() or [re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", name).lower()]
    planners = f"{full}GetWorkspaceSize", *planner.split()
    rules = check, shape_status, tuple(products), limits
    DECLARATIONS[full] = Declaration(
        full, kernel, arguments, tuple(headers), planners, *rules, module, file
    )


def _named(dtype: Any) -> str:
    return (dtype if isinstance(dtype, DType) else require_dtype(dtype)).name
