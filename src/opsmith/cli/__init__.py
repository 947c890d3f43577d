"""The `opsmith` command."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from importlib.util import decode_source
from pathlib import Path

import click

from opsmith.runtime import cache


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="opsmith", prog_name="opsmith")
def commands() -> None:
    """Compile tensor operators written as plain Python loops."""


@commands.command(context_settings={"allow_interspersed_args": False})
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def run(file: str, args: tuple[str, ...]) -> Callable[[], None]:
    """Run a Python program, with Opsmith standing in for MindSpore.

    Everything after FILE goes to the program.
    """
    from opsmith.cli.script import run_script

    if not file.lower().endswith(".py"):
        raise click.BadParameter(f"{file} is not a .py file.", param_hint="'FILE'")
    try:
        # `compile` overlooks a badly encoded comment, but a kernel's source could not be read.
        decode_source(Path(file).read_bytes())
    except (SyntaxError, UnicodeDecodeError) as error:
        raise click.ClickException(
            f"{file} cannot be decoded ({error}): save it as UTF-8"
        ) from None
    return functools.partial(run_script, file, args)


@commands.command()
def info() -> None:
    """Show versions, the processor, the thread count and the cache."""
    from opsmith.cli.facts import facts

    try:
        for name, value in facts():
            click.echo(f"{name:<10}{value}")
    except ValueError as error:  # A bad setting in the environment.
        raise click.ClickException(str(error)) from None


@commands.group("cache")
def cache_commands() -> None:
    """Manage the compiled code that is kept on disk."""


@cache_commands.command()
def clear() -> None:
    """Remove all compiled code. Kernels compile again when next called."""
    try:
        folder = cache.directory()
    except OSError as error:
        raise click.ClickException(str(error)) from None
    removed = cache.clear()
    click.echo(f"Removed {removed} {'entry' if removed == 1 else 'entries'} from {folder}")
    if left := cache.usage().entries:
        raise click.ClickException(f"{left} could not be removed: check the folder's permissions")


def main() -> None:
    try:
        program = commands.main(prog_name="opsmith", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit("Aborted!")
    # A user's program runs once click has returned, since click would catch some of its errors.
    if callable(program):
        program()
