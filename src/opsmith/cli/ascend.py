"""Running a program under the ACL runtime's checks."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from opsmith.acl import catalogue, findings
from opsmith.acl.phases import phases
from opsmith.acl.sdk.program import SUFFIXES, place_program
from opsmith.acl.sdk.toolchain import BuildError


@contextlib.contextmanager
def building(files: Sequence[str]) -> Iterator[None]:
    """Load the users' declarations, and report a failure to build as the command's own."""
    for file in files:
        try:
            catalogue.everything()
            if not list(map(phases, catalogue.declared_in(file))):
                raise ValueError("it declares no operator with aclnn(...)")
        except Exception as error:
            raise click.ClickException(f"{file}: {type(error).__name__}: {error}") from None
    try:
        yield
    except (BuildError, OSError) as error:
        raise click.ClickException(str(error)) from None


def run_checked(file: str, arguments: Sequence[str], files: Sequence[str], strict: bool) -> int:
    """Run a source file or an executable in a process of its own, and give the exit status."""
    with tempfile.TemporaryDirectory(prefix="opsmith-") as folder, building(files):
        path, log = Path(file), Path(folder, "findings")
        if path.suffix.lower() == ".py":
            command = [sys.executable, "-m", "opsmith", "run", "--", file]
        elif path.suffix.lower() in SUFFIXES:
            command = [str(place_program(path, Path(folder), files))]
        else:
            command = [str(path.absolute())]
        settings = os.environ | ({findings.LOG: str(log)} if strict else {})
        with subprocess.Popen([*command, *arguments], env=settings, close_fds=False) as process:
            # The terminal sends an interrupt to both processes.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, lambda number, _: process.send_signal(number))
            status = process.wait()
        if status < 0:
            click.echo(
                f"opsmith: {file} was ended by a signal: {signal.strsignal(-status)}", err=True
            )
            return 128 - status
        return status or int(log.exists())
