"""Holding tensors to the rules that their declaration gives."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from opsmith.acl.binding import consult
from opsmith.acl.device import SOC, product_of
from opsmith.acl.findings import report
from opsmith.acl.views import Layout
from opsmith.ir.dtypes import DType
from opsmith.operators.aclnn import Argument, Declaration
from opsmith.operators.declaration import one_of

Group = Sequence[tuple[str, Layout]]
"""The tensors of one argument, each with its name."""


def check_tensors(arguments: Mapping[str, Argument], groups: Mapping[str, Group]) -> None:
    for name, group in groups.items():
        for label, layout in group:
            _check_one(arguments[name], label, layout)
    for name, group in groups.items():
        for label, layout in group if arguments[name].uniform else ():
            if layout.dtype != (first := group[0][1].dtype):
                raise ValueError(f"{label} has dtype {layout.dtype}, but {name}[0] has {first}")
    for name, group in groups.items():
        models = groups.get(arguments[name].like, ())
        for (label, layout), (other, model) in zip(group, models, strict=False):
            if layout.dtype != model.dtype:
                raise TypeError(f"{label} has dtype {layout.dtype}, but {other} has {model.dtype}")


def _check_one(argument: Argument, label: str, layout: Layout) -> None:
    if layout.dtype not in (allowed := argument.dtypes or tuple(DType.__members__)):
        raise TypeError(f"{label} has dtype {layout.dtype}, but must have {one_of(allowed)}")
    if (rank := len(layout.shape)) > argument.max_rank:
        raise ValueError(f"{label} has {rank} axes, but may have at most {argument.max_rank}")
    if argument.single and layout.size != 1:
        raise ValueError(f"{label} has shape {layout.shape}, but must be one number")
    if argument.contiguous and not layout.is_contiguous:
        raise TypeError(f"{label} must be contiguous")
    format = layout.format.name.removeprefix("ACL_FORMAT_")
    if ("FRACTAL" in format or "C0" in format) and format not in argument.formats:
        raise TypeError(f"{label} has format {format}, but must have ND")


def report_refusals(declaration: Declaration, values: Mapping[str, Any]) -> None:
    """What the chosen device would refuse, though it works here."""
    if not (soc := os.environ.get(SOC)):
        return
    product, call = product_of(soc), declaration.planners[0]
    if product not in declaration.products:
        supported = one_of(declaration.products)
        report(call, f"{soc} ({product}) is not listed for this operator, only {supported}")
    if declaration.limits:
        for cause in consult(declaration.limits, {**values, "product": product}):
            report(call, f"{soc} ({product}) would refuse this: {cause}")
