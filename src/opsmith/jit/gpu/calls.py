"""A kernel's call on a GPU."""

from __future__ import annotations

import itertools
from array import array
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from opsmith.jit.arguments import leaves
from opsmith.jit.gpu.arguments import DeviceAdapter
from opsmith.jit.gpu.variants import Variants
from opsmith.jit.kernel import Kernel
from opsmith.jit.lists import ListKernel
from opsmith.runtime.cuda import driver
from opsmith.runtime.cuda.session import Rehearsal, Session, Stream
from opsmith.runtime.cuda.tensors import DeviceLibrary

if TYPE_CHECKING:
    from opsmith.jit.compiler import Scheduled

S = TypeVar("S", bound=Session)


class GpuCall:
    def __init__(
        self, kernel: Kernel, values: Sequence[Any], library: DeviceLibrary, first: Any
    ) -> None:
        """The first CUDA tensor gives the device, the stream and the kind of the results."""
        self.kernel = kernel
        self.stream = Stream(driver.device(library.device(first)), library, first)
        self.adapter = DeviceAdapter(self.stream)
        self.arguments = kernel._adapt(values, self.adapter)

    def run(self) -> Any:
        stream = self.stream
        with stream.device:
            try:
                if not self.kernel._takes_lists:
                    return self.made(self.kernel, self.arguments, Session).result
                from opsmith.jit.gpu.lists import run_lists

                return run_lists(self)
            finally:
                if stream.must_wait:
                    stream.device.wait(stream.handle)

    def rehearse(self) -> None:
        for position, arguments in enumerate(self.kernel._calls(self.arguments)):
            self.item(position, arguments, Rehearsal)

    def item(self, position: int, arguments: tuple[Any, ...], kind: Callable[..., S]) -> S:
        """One of the kernel's calls, whose errors say which if there may be several."""
        try:
            return self.made(self.kernel, arguments, kind)
        except Exception:
            if not isinstance(self.kernel, ListKernel):
                raise
            with self.kernel._naming(self.arguments, position):
                raise

    def schedule(self) -> Scheduled:
        from opsmith.jit.gpu.compiler import schedule

        arguments = self.kernel._sample(self.arguments)
        return schedule(self.kernel, arguments, self._described(self.kernel, arguments)[2])

    def made(self, kernel: Kernel, arguments: tuple[Any, ...], kind: Callable[..., S]) -> S:
        """The session of one call of the function, once it has run."""
        variants, arrays, words = self._described(kernel, arguments)
        originals = [self.adapter.original(each) for each in arrays]
        for variant in variants.candidates(arguments, words):
            session = kind(self.stream, variant.program, variant.exception, originals)
            accepted = True
            try:
                if accepted := session.run(variant.entry, words):
                    return session
            finally:
                if accepted and session.has_launched:
                    for each in itertools.compress(arrays, variant.written):
                        self.adapter.touch(each)
        raise AssertionError("the guards refuse the call that they were made for")

    def _described(
        self, kernel: Kernel, arguments: tuple[Any, ...]
    ) -> tuple[Variants, list[Any], array[int]]:
        key, words = kernel._describe(arguments)
        variants = Variants.of(kernel, key, self.stream.device.target)
        found = list(leaves(variants.signature, arguments))
        self.adapter.describe(found, words)
        return variants, [leaf for leaf in found if type(leaf) is np.ndarray], words
