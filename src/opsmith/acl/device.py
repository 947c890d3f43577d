"""Starting and stopping, and the one device."""

from __future__ import annotations

import os
import re
import threading

from opsmith.acl import findings, ordering
from opsmith.acl.constants import Status, aclrtRunMode
from opsmith.acl.findings import AclError
from opsmith.acl.functions import api
from opsmith.operators.aclnn import Product

SOC = "OPSMITH_SOC"
_DEFAULT_SOC = "Ascend910B3"

thread = threading.local()
"""It has a `null_stream` once it has a device."""
_NULL_STREAM = ordering.Stream()
_initialised = False


def product_of(soc: str) -> Product:
    for product in Product:
        if re.fullmatch(product.value[1], soc, re.IGNORECASE):
            return product
    raise ValueError(
        f"{soc!r} is not a known SoC: use a name such as Ascend310P3, Ascend310B1, Ascend910A, "
        "Ascend910B3, Ascend910_9391 or Ascend950PR"
    )


def require_device() -> None:
    if not hasattr(thread, "null_stream"):
        raise AclError(
            "this thread has no device: call aclrtSetDevice on it", Status.ACL_ERROR_RT_CONTEXT_NULL
        )


def _require_exists(device: int) -> None:
    if device != 0:
        raise AclError(f"there is no device {device}, only 0", Status.ACL_ERROR_INVALID_DEVICE)


@api("aclError aclInit(const char *configPath)")
def initialise(config_path: str | None = None) -> None:
    """The file is not read. A repeat returns 100002 and is harmless."""
    global _initialised
    if _initialised:
        raise AclError("it was called before", Status.ACL_ERROR_REPEAT_INITIALIZE, quiet=True)
    _initialised = True


@api("aclError aclFinalize()")
def finalise() -> None:
    global _initialised
    if not _initialised:
        raise AclError("no aclInit is left to match it", Status.ACL_ERROR_REPEAT_FINALIZE)
    _initialised = False


@api("const char *aclGetRecentErrMsg()")
def recent_message() -> str:
    """This thread's last error, once. Never null."""
    return str(vars(findings.recent).pop("message", ""))


@api("const char *aclrtGetSocName()")
def soc_name() -> str:
    """`--soc`, or else Ascend910B3."""
    return os.environ.get(SOC) or _DEFAULT_SOC


@api("aclError aclrtGetRunMode(aclrtRunMode &runMode)")
def run_mode() -> int:
    return aclrtRunMode.ACL_HOST


@api("aclError aclrtGetDeviceCount(uint32_t &count)")
def device_count() -> int:
    """Gives 1."""
    return 1


@api("aclError aclrtSetDevice(int32_t deviceId)")
def set_device(device: int) -> None:
    _require_exists(device)
    thread.null_stream = _NULL_STREAM


@api("aclError aclrtGetDevice(int32_t &deviceId)")
def get_device() -> int:
    try:
        require_device()
    except AclError as error:
        error.quiet = True  # This is how a program asks whether it has one.
        raise
    return 0


@api("aclError aclrtResetDevice(int32_t deviceId)")
def reset_device(device: int) -> None:
    """Waits for all work. Memory, streams and each thread's device stay."""
    _require_exists(device)
    _wait_for_all()


@api("aclError aclrtSynchronizeDevice()")
def synchronise_device() -> None:
    require_device()
    _wait_for_all()


@api("aclError aclrtDeviceCanAccessPeer(int32_t &canAccessPeer, int32_t deviceId, int32_t peerId)")
def can_access_peer(device: int, peer: int) -> int:
    _require_exists(device)
    _require_exists(peer)
    return 0


@api("aclError aclrtDeviceEnablePeerAccess(int32_t peerDeviceId, uint32_t flags)")
def enable_peer_access(peer: int, flags: int = 0) -> None:
    """Fails, since there is no second device."""
    _require_exists(peer)
    raise AclError("a device cannot be its own peer", Status.ACL_ERROR_INVALID_DEVICE)


def _wait_for_all() -> None:
    ordering.wait_for({stream: stream.queued for stream in ordering.unsettled()})
