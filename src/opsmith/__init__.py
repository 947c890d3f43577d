"""Write a tensor operator as plain Python loops, and run it on vector units and threads."""

from opsmith.jit.kernel import Kernel, kernel
from opsmith.language.errors import KernelError
from opsmith.runtime.threads import get_num_threads, set_num_threads

__all__ = ["Kernel", "KernelError", "get_num_threads", "kernel", "set_num_threads"]
