"""The class that MindSpore programs wrap their operators in."""

from typing import Any, Self

from opsmith.mindspore.unsupported import refuse_other_names


class Cell:
    """Calling a cell calls its `construct`, as ordinary Python."""

    training = False

    def __init__(self, auto_prefix: bool = True, flags: object = None) -> None:
        """The arguments concern parameters and graphs, of which there are none."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.construct(*args, **kwargs)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define construct()")

    def set_train(self, mode: bool = True) -> Self:
        self.training = mode
        for member in vars(self).values():
            if isinstance(member, Cell):
                member.set_train(mode)
        return self


__getattr__ = refuse_other_names(__name__)
