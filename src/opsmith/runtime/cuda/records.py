"""What native code knows of a GPU. Python fills these too, so their fields' order matters."""

from __future__ import annotations

from opsmith.backends.llvm.records import Field, Record


class Device(Record):
    context = Field()
    refuse = Field()  # A Python function, which raises for a driver function's name and status.
    flush = Field()
    cuCtxGetCurrent = Field()
    cuLaunchKernel = Field()
    cuMemsetD8Async = Field()
    cuMemcpyDtoHAsync = Field()
    cuStreamSynchronize = Field()
    cuStreamIsCapturing = Field()


DRIVER_FUNCTIONS = tuple(name for name in vars(Device) if name.startswith("cu"))


class Allocator(Record):
    """Python objects. Memory is freed in the order of the stream that it was taken for."""

    empty = Field()  # Makes a tensor from a shape, strides in cells, and one of `dtypes`.
    dtypes = Field()  # A tuple, by `DType`.
    exhausted = Field()  # The class of the error for lack of memory.
    device = Field()  # Gives the number of the GPU that `empty` uses.
    stream = Field()  # Gives the current one on the GPU of some number.


class Stream(Record):
    """Where one call's work goes, and where its memory comes from."""

    device = Field()  # Null for the CPU, which has only an `allocator`.
    handle = Field()
    allocator = Field()  # For the CPU, DLPack's table for making tensors, or null for arrays.
    held = Field()  # A list of what must not be freed before the call ends.
