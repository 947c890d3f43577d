"""What a program is told when it uses a part of MindSpore that is not here."""

from collections.abc import Callable
from typing import NoReturn


def unsupported(name: str) -> str:
    return (
        f"Opsmith does not provide {name.removeprefix('opsmith.')}: it has only the part of "
        "MindSpore that defines and calls operators, listed in docs/mindspore.md"
    )


def refuse_other_names(module: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for a module."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(unsupported(f"{module}.{name}"))

    return refuse
