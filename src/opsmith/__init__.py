"""Write a tensor operator as plain Python loops, and run it on vector units and threads."""

from typing import TYPE_CHECKING, Any

from opsmith import operators
from opsmith.gradients import backward_of, grad
from opsmith.jit.kernel import Kernel, kernel
from opsmith.language.errors import KernelError
from opsmith.runtime.threads import get_num_threads, set_num_threads

if TYPE_CHECKING:
    from opsmith.operators import foreach as foreach
    from opsmith.operators.convolutions import *  # noqa: F403
    from opsmith.operators.copies import *  # noqa: F403
    from opsmith.operators.elementwise import *  # noqa: F403
    from opsmith.operators.images import *  # noqa: F403
    from opsmith.operators.indexing import *  # noqa: F403
    from opsmith.operators.joining import *  # noqa: F403
    from opsmith.operators.norms import *  # noqa: F403
    from opsmith.operators.padding import *  # noqa: F403
    from opsmith.operators.pooling import *  # noqa: F403
    from opsmith.operators.products import *  # noqa: F403
    from opsmith.operators.ranking import *  # noqa: F403
    from opsmith.operators.reductions import *  # noqa: F403
    from opsmith.operators.searching import *  # noqa: F403
    from opsmith.operators.transformers import *  # noqa: F403

# The operators are left out, because `import *` would then hide Python's own `sum` and `max`.
__all__ = [
    "Kernel",
    "KernelError",
    "backward_of",
    "get_num_threads",
    "grad",
    "kernel",
    "set_num_threads",
]


def __getattr__(name: str) -> Any:
    """Operators are loaded when they are first used, and then become ordinary attributes."""
    if (found := operators.load(name)) is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, found)


def __dir__() -> list[str]:
    return sorted(set(globals()).union(*map(operators.names, operators.FAMILIES)))
