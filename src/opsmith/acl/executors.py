"""Executors: planned calls that wait for the second phase."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal

from opsmith.acl import memo, ordering
from opsmith.acl.constants import Status
from opsmith.acl.descriptors import TENSOR_LISTS, TENSORS
from opsmith.acl.findings import AclError
from opsmith.acl.functions import api
from opsmith.acl.handles import Handles
from opsmith.acl.memory import Region, heap
from opsmith.acl.ordering import Stream, Work
from opsmith.acl.plans import Plan
from opsmith.acl.shortcuts import Launch
from opsmith.acl.streams import stream_of
from opsmith.acl.views import View


class Call:
    """A plan and the memory that it is for. Executors for the same arguments can share one."""

    __slots__ = ("plan", "views", "work")

    def __init__(self, plan: Plan, views: Sequence[View]) -> None:
        self.plan, self.views = plan, views
        self.work: Work | None = None


Executor = tuple[Call, Literal[True] | None, tuple[Any, ...]]
"""The call, whether it is repeatable, and the arguments of its first phase."""

EXECUTORS: Handles[Executor] = Handles(
    "aclOpExecutor", "is spent or destroyed: it runs once, unless it is made repeatable"
)


def launch(
    name: str, workspace: int | None, size: int, handle: int, stream: int | None = None
) -> None:
    """The second phase of every operator."""
    (call, is_repeatable, given), target = EXECUTORS.find(handle, "executor"), stream_of(stream)
    work, plan = call.work, call.plan
    if plan.name != name:
        raise AclError(f"executor is for {plan.name}", Status.ACLNN_ERR_PARAM_INVALID)
    if work is None or plan.workspace_size:
        work = call.work = plan.work(call.views, _workspace(plan.workspace_size, workspace, size))
    _, run, uses, cost = work
    era, finish = memo.era, None if plan.resized is None else functools.partial(_resize, call)
    target.enqueue((name, lambda: finish(target, given, run()), uses, cost) if finish else work)
    if not is_repeatable:
        EXECUTORS.pop(handle, None)
    is_quick = not plan.workspace_size and (cost or 0) < ordering.LARGE
    if is_quick and era == memo.era and call not in memo.known:
        assert isinstance(run, functools.partial)
        values = *run.args, *run.keywords.values()
        memo.remember(call, Launch(work, finish, run.func, values, (*run.keywords,)), len(uses))


def _workspace(needed: int, address: int | None, size: int) -> Region | None:
    if not needed:
        return None
    if size < needed:
        message = f"workspaceSize is {size}, but the first phase asked for {needed}"
        raise AclError(message, Status.ACLNN_ERR_PARAM_INVALID)
    if not address:
        raise AclError("workspace is a null pointer", Status.ACLNN_ERR_PARAM_NULLPTR)
    region = heap.region("workspace", address, needed)
    if not region.block.on_device:
        raise AclError("workspace is in host memory, which a kernel cannot reach")
    return region


def _resize(call: Call, stream: Stream, given: Sequence[Any], shape: Any) -> None:
    assert call.plan.resized
    argument, position = call.plan.resized
    if (tensor := TENSORS.get(handle := given[argument])) is not None:
        TENSORS[handle] = tensor.resized(tuple(shape), call.views[position])
        ordering.note_resize(stream, handle, call.plan.name)


@api("aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor *executor)")
def make_repeatable(executor: int) -> None:
    """Works for every operator."""
    call, _, given = EXECUTORS.find(executor, "executor")
    EXECUTORS[executor] = call, True, given


@api("aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor)")
def destroy_executor(executor: int) -> None:
    EXECUTORS.remove(executor, "executor")


@api(
    "aclnnStatus aclSetTensorAddr(aclOpExecutor *executor, size_t index, aclTensor *tensor, "
    "void *addr)"
)
def set_address(executor: int, index: int, tensor: int, address: int | None) -> None:
    """`tensor` picks the argument; `index` counts the tensors, and settles a tie."""
    _rebind(executor, tensor, "tensor", index, address)


@api(
    "aclnnStatus aclSetDynamicTensorAddr(aclOpExecutor *executor, size_t irIndex, "
    "size_t relativeIndex, aclTensorList *tensors, void *addr)"
)
def set_item_address(executor: int, index: int, item: int, tensors: int, address: int) -> None:
    plan = EXECUTORS.find(executor, "executor")[0].plan
    items = TENSOR_LISTS.find(tensors, "tensors")
    if not 0 <= item < len(items):
        message = f"relativeIndex is {item}, but tensors has {len(items)} items"
        raise AclError(message, Status.ACLNN_ERR_PARAM_INVALID)
    places = list(plan.places.values())
    place = places[index] if index < len(places) else None
    position = place.start + item if isinstance(place, slice) else -1
    _rebind(executor, items[item], f"tensors[{item}]", position, address)


def _rebind(executor: int, handle: int, name: str, index: int, address: int | None) -> None:
    """The descriptor picks the argument. The index matters only if it was passed twice."""
    call, is_repeatable, given = EXECUTORS.find(executor, "executor")
    tensor, plan, found = TENSORS.find(handle, name), call.plan, []
    for argument, value in zip(plan.listed, given, strict=True):
        if (place := plan.places.get(argument)) is not None:
            handles = TENSOR_LISTS.get(value, ()) if isinstance(place, slice) else (value,)
            pairs = zip(plan.positions(argument), handles, strict=False)
            found += [position for position, each in pairs if each == handle]
    if not found:
        raise AclError(
            f"{name} is not an argument of this executor", Status.ACLNN_ERR_PARAM_INVALID
        )
    TENSORS[handle] = tensor = tensor.moved(address or 0)
    views, room = list(call.views), tensor.room
    for position in [index] if index in found else found:
        layout = views[position].layout
        views[position] = room if room.layout is layout else View(layout, room.address)
    EXECUTORS[executor] = Call(plan, views), is_repeatable, given
