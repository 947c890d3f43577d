"""The `opsmith` command."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from importlib.util import decode_source
from pathlib import Path

import click

from opsmith.runtime import cache

_with_files = click.option(
    "--with",
    "files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="A Python file that declares more aclnn operators.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="opsmith", prog_name="opsmith")
def commands() -> None:
    """Compile tensor operators written as plain Python loops."""


@commands.command(context_settings={"allow_interspersed_args": False})
@click.option("--strict", is_flag=True, help="Exit with 1 if the ACL runtime reports anything.")
@click.option("--soc", metavar="NAME", help="Report what this Ascend SoC would refuse.")
@_with_files
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def run(
    file: str, args: tuple[str, ...], strict: bool, soc: str | None, files: tuple[str, ...]
) -> Callable[[], None]:
    """Run a program, with Opsmith standing in for MindSpore and for an Ascend NPU.

    FILE is Python, C or C++ source, or an executable. Everything after it goes to the program.
    """
    suffix = Path(file).suffix.lower()
    if soc is not None:
        from opsmith.acl.device import SOC, product_of

        try:
            product_of(soc)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="'--soc'") from None
        os.environ[SOC] = soc
    if suffix != ".py" or strict or files:
        from opsmith.acl.sdk.program import SUFFIXES
        from opsmith.cli.ascend import run_checked

        if suffix not in (".py", *SUFFIXES) and not os.access(file, os.X_OK):
            message = f"{file} is not a .py, .c or .cpp file, or an executable."
            raise click.BadParameter(message, param_hint="'FILE'")
        if files and suffix not in SUFFIXES:
            raise click.BadParameter("it is only for C and C++ source.", param_hint="'--with'")
        return functools.partial(sys.exit, run_checked(file, args, files, strict))
    from opsmith.cli.script import run_script

    try:
        # `compile` overlooks a badly encoded comment, but a kernel's source could not be read.
        decode_source(Path(file).read_bytes())
    except (SyntaxError, UnicodeDecodeError) as error:
        raise click.ClickException(
            f"{file} cannot be decoded ({error}): save it as UTF-8"
        ) from None
    return functools.partial(run_script, file, args)


@commands.command()
@_with_files
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def sdk(folder: Path, files: tuple[str, ...]) -> None:
    """Write the headers and libraries that Ascend builds expect in ASCEND_TOOLKIT_HOME."""
    from opsmith.acl.sdk.folder import write_sdk
    from opsmith.cli.ascend import building

    with building(files):
        write_sdk(folder, files)
    click.echo(f"Wrote the SDK. Set ASCEND_TOOLKIT_HOME to {folder.absolute()}")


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
