"""Streams and events."""

from __future__ import annotations

from typing import cast

from opsmith.acl.device import require_device, thread
from opsmith.acl.findings import report
from opsmith.acl.functions import api
from opsmith.acl.handles import Handles
from opsmith.acl.ordering import Clock, Stream, wait_for
from opsmith.acl.shortcuts import Queueing, waiting

STREAMS: Handles[Stream] = Handles("aclrtStream")
EVENTS: Handles[Clock] = Handles("aclrtEvent")


def stream_of(handle: int | None) -> Stream:
    if handle:
        return STREAMS.find(handle, "stream")
    require_device()
    return cast(Stream, thread.null_stream)


def report_unread(call: str, stream: Stream) -> None:
    """The host's own reads cannot be seen, but a copy that it never waited for can."""
    if stream.unread > stream.done:
        report(call, "nothing waited for an aclrtMemcpyAsync to the host: synchronise, then read")
        stream.unread = 0


@api("aclError aclrtCreateStream(aclrtStream &stream)")
def create_stream() -> int:
    require_device()
    return STREAMS.add(Stream())


@api("aclError aclrtDestroyStream(aclrtStream stream)")
def destroy_stream(handle: int) -> None:
    """Waits for the stream's work."""
    stream = STREAMS.remove(handle, "stream")
    report_unread("aclrtDestroyStream", stream)
    wait_for(stream.clock())


@api(
    "aclError aclrtSynchronizeStream(aclrtStream stream)",
    shortcut=waiting(Queueing(STREAMS, thread)),
)
def synchronise_stream(stream: int | None = None) -> None:
    """Returns 507015 if a kernel failed."""
    wait_for(stream_of(stream).clock())


@api("aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event)")
def wait_event(stream: int | None, event: int) -> None:
    stream_of(stream).follow(EVENTS.find(event, "event"))


@api("aclError aclrtCreateEvent(aclrtEvent &event)")
def create_event() -> int:
    require_device()
    return EVENTS.add({})


@api("aclError aclrtDestroyEvent(aclrtEvent event)")
def destroy_event(event: int) -> None:
    EVENTS.remove(event, "event")


@api("aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream)")
def record_event(event: int, stream: int | None = None) -> None:
    EVENTS.find(event, "event")
    EVENTS[event] = stream_of(stream).clock()


@api("aclError aclrtSynchronizeEvent(aclrtEvent event)")
def synchronise_event(event: int) -> None:
    wait_for(EVENTS.find(event, "event"))
