"""Registration records. A kernel compiles for any dtype, so only attributes' defaults are used."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, Self, TypeVar

from opsmith.ir.dtypes import DType
from opsmith.mindspore.unsupported import refuse_other_names

_Function = TypeVar("_Function")

_DTYPES = {"None": "", "BOOL": "bool"} | {
    ("BF" if dtype is DType.bfloat16 else dtype.name[0].upper()) + str(dtype.bits): dtype.name
    for dtype in DType
    if dtype is not DType.bool
}
_FORMATS = {
    "None": "",
    "Default": "DefaultFormat",
    "5HD": "NC1HWC0",
    "FracZ": "FRACTAL_Z",
    "FracNZ": "FRACTAL_NZ",
} | {
    name: name
    for name in (
        "C1HWNCoC0", "ChannelLast", "DHWCN", "HWCN", "NCDHW", "NCHW", "NDC1HWC0", "NDHWC", "NHWC",
    )
}  # fmt: skip
_PARSERS: dict[str, Callable[[str], Any]] = {
    "int": int,
    "float": float,
    "str": str,
    "bool": lambda text: bool(["false", "true"].index(text.strip().lower())),
}

DataType: Any = type(
    "DataType",
    (),
    {f"{d}_{f}": (dtype, form) for d, dtype in _DTYPES.items() for f, form in _FORMATS.items()},
)
"""Pairs of a dtype and a format, such as `F32_Default`."""


class CustomRegOp:
    """Builds a record by chained calls, which end with `get_op_info()`."""

    def __init__(self, op_name: str = "Custom") -> None:
        self._info: dict[str, Any] = {"op_name": op_name}
        self._info.update(inputs=[], outputs=[], attr=[], dtype_format=[], target=None)

    def input(
        self,
        index: int | None = None,
        name: str | None = None,
        param_type: str = "required",
        **kwargs: Any,
    ) -> Self:
        return self._add("inputs", index=index, name=name, paramType=param_type, **kwargs)

    def output(
        self,
        index: int | None = None,
        name: str | None = None,
        param_type: str = "required",
        **kwargs: Any,
    ) -> Self:
        return self._add("outputs", index=index, name=name, paramType=param_type, **kwargs)

    def attr(
        self,
        name: str | None = None,
        param_type: str | None = None,
        value_type: str | None = None,
        default_value: str | None = None,
        **kwargs: Any,
    ) -> Self:
        kwargs.update(paramType=param_type, type=value_type, defaultValue=default_value)
        return self._add("attr", name=name, **kwargs)

    def dtype_format(self, *pairs: tuple[str, str]) -> Self:
        if len(pairs) != (tensors := len(self._info["inputs"]) + len(self._info["outputs"])):
            raise ValueError(
                f"dtype_format needs one DataType for each of the {tensors} inputs and outputs, "
                f"but got {len(pairs)}"
            )
        self._info["dtype_format"].append(pairs)
        return self

    def target(self, target: str | None = None) -> Self:
        self._info["target"] = target
        return self

    def get_op_info(self) -> dict[str, Any]:
        return dict(self._info)

    def _add(self, section: str, /, **fields: Any) -> Self:
        self._info[section].append({key: x for key, x in fields.items() if x is not None})
        return self


def custom_info_register(*reg_info: object) -> Callable[[_Function], _Function]:
    """A decorator that gives a function the records that `ops.Custom` would take as `reg_info`."""

    def register(function: _Function) -> _Function:
        vars(function)["reg_info"] = reg_info
        return function

    return register


def attribute_defaults(reg_info: object) -> dict[str, Any]:
    """The default values in a record, in its JSON, or in a sequence of those."""
    match reg_info:
        case None:
            return {}
        case str():
            return attribute_defaults(json.loads(reg_info))
        case list() | tuple():
            return {k: x for record in reg_info for k, x in attribute_defaults(record).items()}
        case dict():
            return {a["name"]: _default(a) for a in reg_info.get("attr", ()) if "defaultValue" in a}
    raise TypeError(f"reg_info must be what CustomRegOp.get_op_info() returns, not {reg_info!r}")


def _default(attribute: dict[str, Any]) -> Any:
    kind, text = attribute.get("type", "str"), str(attribute["defaultValue"])
    try:
        parse = _PARSERS[kind.removeprefix("list").lower()]
        return tuple(map(parse, text.split(","))) if kind.startswith("list") else parse(text)
    except (KeyError, ValueError):
        raise ValueError(
            f"the default of the attribute {attribute['name']}, {text!r}, is not of type {kind!r}"
        ) from None


__getattr__ = refuse_other_names(__name__)
