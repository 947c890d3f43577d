"""Executors: planned calls that wait for the second phase."""

from __future__ import annotations

from opsmith.acl.constants import Status
from opsmith.acl.descriptors import TENSOR_LISTS, TENSORS, Tensor, items_of
from opsmith.acl.findings import AclError
from opsmith.acl.functions import api
from opsmith.acl.handles import Handles
from opsmith.acl.memory import heap
from opsmith.acl.ordering import Work
from opsmith.acl.plans import Plan
from opsmith.acl.streams import stream_of
from opsmith.acl.views import View


class Executor:
    __slots__ = ("plan", "repeatable", "tensors", "views", "work")

    def __init__(self, plan: Plan, tensors: list[Tensor], views: list[View]) -> None:
        self.plan, self.tensors, self.views = plan, tensors, views
        self.repeatable = False
        self.work: Work | None = None

    def prepare(self, address: int | None, size: int) -> Work:
        region = None
        if needed := self.plan.workspace_size:
            if size < needed:
                message = f"workspaceSize is {size}, but the first phase asked for {needed}"
                raise AclError(message, Status.ACLNN_ERR_PARAM_INVALID)
            if not address:
                raise AclError("workspace is a null pointer", Status.ACLNN_ERR_PARAM_NULLPTR)
            region = heap.region("workspace", address, needed)
            if not region.block.on_device:
                raise AclError("workspace is in host memory, which a kernel cannot reach")
        self.work = self.plan.work(self.tensors, self.views, region)
        return self.work

    def rebind(self, tensor: Tensor, name: str, index: int, address: int | None) -> None:
        """The descriptor picks the argument. The index matters only if it was passed twice."""
        found = [n for n, each in enumerate(self.tensors) if each is tensor]
        if not found:
            message = f"{name} is not an argument of this executor"
            raise AclError(message, Status.ACLNN_ERR_PARAM_INVALID)
        tensor.move(address or 0)
        for position in [index] if index in found else found:
            layout, room = self.views[position].layout, tensor.room
            self.views[position] = room if room.layout is layout else View(layout, room.address)
        self.work = None


EXECUTORS: Handles[Executor] = Handles(
    "aclOpExecutor", "is spent or destroyed: it runs once, unless it is made repeatable"
)


def launch(
    name: str, workspace: int | None, size: int, handle: int, stream: int | None = None
) -> None:
    """The second phase of every operator."""
    executor, target = EXECUTORS.find(handle, "executor"), stream_of(stream)
    work, plan = executor.work, executor.plan
    if plan.name != name:
        raise AclError(f"executor is for {plan.name}", Status.ACLNN_ERR_PARAM_INVALID)
    if work is None or plan.workspace_size:
        work = executor.prepare(workspace, size)
    target.enqueue(work)
    if plan.resized is not None:
        executor.tensors[plan.resized].resized_by = name, target, target.queued
    if not executor.repeatable:
        del EXECUTORS[handle]


@api("aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor *executor)")
def make_repeatable(executor: int) -> None:
    """Works for every operator."""
    EXECUTORS.find(executor, "executor").repeatable = True


@api("aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor)")
def destroy_executor(executor: int) -> None:
    EXECUTORS.remove(executor, "executor")


@api(
    "aclnnStatus aclSetTensorAddr(aclOpExecutor *executor, size_t index, aclTensor *tensor, "
    "void *addr)"
)
def set_address(executor: int, index: int, tensor: int, address: int | None) -> None:
    """`tensor` picks the argument; `index` counts the tensors, and settles a tie."""
    found = EXECUTORS.find(executor, "executor")
    found.rebind(TENSORS.find(tensor, "tensor"), "tensor", index, address)


@api(
    "aclnnStatus aclSetDynamicTensorAddr(aclOpExecutor *executor, size_t irIndex, "
    "size_t relativeIndex, aclTensorList *tensors, void *addr)"
)
def set_item_address(executor: int, index: int, item: int, tensors: int, address: int) -> None:
    found = EXECUTORS.find(executor, "executor")
    items = items_of(TENSOR_LISTS, TENSORS, tensors, "tensors")
    if not 0 <= item < len(items):
        message = f"relativeIndex is {item}, but tensors has {len(items)} items"
        raise AclError(message, Status.ACLNN_ERR_PARAM_INVALID)
    places = list(found.plan.places.values())
    place = places[index] if index < len(places) else None
    position = place.start + item if isinstance(place, slice) else -1
    found.rebind(items[item], f"tensors[{item}]", position, address)
