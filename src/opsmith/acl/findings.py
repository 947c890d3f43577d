"""Failed calls, and the mistakes that are reported whether or not a call fails."""

from __future__ import annotations

import contextlib
import os
import sys
import threading

from opsmith.acl.constants import Status

LOG = "OPSMITH_FINDINGS"
"""The setting that names a file to which findings are added."""

recent = threading.local()


class AclError(Exception):
    """What C sees as a status other than ACL_SUCCESS."""

    def __init__(
        self, message: str, status: int = Status.ACL_ERROR_INVALID_PARAM, *, quiet: bool = False
    ) -> None:
        """It is `quiet` if a correct program may meet it, or if it has been reported already."""
        super().__init__(message)
        self.status, self.quiet = int(status), quiet

    def record(self, call: str) -> int:
        recent.message = one_line(f"{call}: {self}")
        if not self.quiet:
            report(call, f"{self} [{self.status}]")
        return self.status


def report(call: str, cause: str) -> None:
    line = one_line(f"opsmith: {call}: {cause}") + "\n"
    if path := os.environ.get(LOG):
        with contextlib.suppress(OSError), open(path, "ab") as log:
            log.write(line.encode(errors="backslashreplace"))
    with contextlib.suppress(OSError, AttributeError):  # A program may have closed stderr.
        sys.stderr.write(line)
        sys.stderr.flush()


def one_line(text: str) -> str:
    return " ".join(text.split())
