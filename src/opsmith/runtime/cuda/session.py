"""One call of a program: the answers to what its host code asks for."""

from __future__ import annotations

import ctypes
import math
from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from opsmith.backends.cpu.frame import Status
from opsmith.backends.cuda import program as p
from opsmith.backends.llvm.records import WORD
from opsmith.ir.dtypes import U8, DType
from opsmith.ir.gpu import PACKET_BYTES
from opsmith.runtime.cuda.driver import CudaError, Device
from opsmith.runtime.cuda.tensors import DeviceLibrary

Entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
_Reply = ctypes.c_int64 * 2
_ABSURD_BYTES = 1 << 56


class Job(NamedTuple):
    program: p.Program
    name: str
    blocks: int
    words: array[int]


class Stream:
    """Where a call's work goes, and where its memory comes from."""

    def __init__(self, device: Device, library: DeviceLibrary, like: Any) -> None:
        self.device, self.library, self._like = device, library, like
        self.handle = library.stream(device.number)
        self.must_wait = not library.follows_stream
        self.held: list[Any] = []
        """What must not be freed before the call ends."""

    def empty(self, shape: Sequence[int], dtype: DType, order: Sequence[int]) -> tuple[Any, int]:
        if math.prod(filter(None, shape)) * dtype.size > _ABSURD_BYTES:
            raise MemoryError
        made, address = self.library.empty(self._like, shape, dtype, order, self.handle)
        if address % PACKET_BYTES and all(shape):
            raise CudaError(f"{type(made).__name__} gave memory that is not {PACKET_BYTES}-aligned")
        if self.must_wait:
            self.held.append(made)
        return made, address

    def launch(self, job: Job) -> None:
        self.device.launch(job.program.ptx, job.name, job.blocks, job.words, self.handle)

    def read(self, address: int, size: int) -> bytes:
        if self.device.is_capturing(self.handle):
            raise CudaError("this kernel waits for the GPU, so a CUDA graph cannot capture it")
        return self.device.read(address, size, self.handle)


class Session:
    def __init__(
        self,
        stream: Stream,
        program: p.Program,
        exception: Callable[[int, bytes], BaseException],
        arrays: Sequence[Any],
    ) -> None:
        self._stream, self._program, self._exception = stream, program, exception
        self._arrays = arrays
        self._made: dict[int, Any] = {}
        self._scratch: dict[int, tuple[int, int]] = {}
        """The address and the size of each, which a loop's next iteration can use again."""
        self._error: BaseException | None = None
        self.result: Any = None
        self.has_launched = False

    def run(self, entry: Callable[..., int], words: array[int]) -> bool:
        """Whether the program's guards accepted the call."""
        status = entry(words.buffer_info()[0], self, _ANSWER)
        if status == Status.FAILED:
            try:  # Only a signal's exception can arise where `_answer` does not catch it.
                raise self._error or KeyboardInterrupt()
            finally:
                self._error = None  # Its traceback holds this session, and so device memory.
        return status != Status.DECLINED

    def answer(self, number: int, record: int) -> None:
        reply = _Reply.from_address(record)
        match request := self._program.requests[number]:
            case p.Launching(name, parameters, report_words):
                if reply[1]:
                    self.has_launched = True
                    job = Job(self._program, name, reply[1], _words(record + 2 * WORD, parameters))
                    self._checked(job, number, report_words) if report_words else self._launch(job)
            case p.Allocation():
                reply[1] = self._allocate(
                    number, request, _words(record + WORD, len(request.order))
                )
            case p.Returning(result):
                self.result = self._filled(result)
            case p.Reading(size):
                reply[1] = int.from_bytes(self._read(reply[1], size), "little", signed=True)
            case p.Failing(failure, count):
                raise self._exception(failure, _words(record + WORD, count).tobytes())
        reply[0] = True

    def _launch(self, job: Job) -> None:
        self._stream.launch(job)

    def _read(self, address: int, size: int) -> bytes:
        return self._stream.read(address, size)

    def _checked(self, job: Job, number: int, count: int) -> None:
        job.words[0] = report = self._room(number, count * WORD)
        self._stream.device.clear(report, count * WORD, self._stream.handle)
        self._launch(job)
        data, size = self._read(report, count * WORD), p.PIECE_BITS // 8
        if any(data[:WORD]):
            failure, *pieces = (data[n : n + size] for n in range(0, len(data), WORD))
            raise self._exception(int.from_bytes(failure, "little"), b"".join(pieces))

    def _allocate(self, number: int, request: p.Allocation, shape: Sequence[int]) -> int:
        name, dtype, order, is_output, cleared, span = request
        size, stream = math.prod(shape) * dtype.size, self._stream
        try:
            if is_output:
                self._made[number], address = stream.empty(shape, dtype, order)
            else:
                address = self._room(number, size)
        except MemoryError as error:
            problem = MemoryError(
                f"there is no memory on cuda:{stream.device.number} for {name}, a {dtype} tensor "
                f"of shape ({', '.join(map(str, shape))})"
            )
            problem.add_note(str(span))
            raise problem from error
        if cleared and size:
            stream.device.clear(address, size, stream.handle)
        return address

    def _room(self, number: int, size: int) -> int:
        address, capacity = self._scratch.get(number, (0, 0))
        if size > capacity:
            self._made[number], address = self._stream.empty((size,), U8, (0,))
            self._scratch[number] = address, size
        return address

    def _filled(self, result: object) -> Any:
        match result:
            case p.Made(request):
                return self._made[request]
            case p.Passed(position):
                return self._arrays[position]
            case tuple():
                return tuple(map(self._filled, result))
        return None


class _Ready(Exception):
    pass


class Rehearsal(Session):
    """Makes the checks that come before the first use of the device."""

    def run(self, entry: Callable[..., int], words: array[int]) -> bool:
        try:
            return super().run(entry, words)
        except _Ready:
            return True

    def answer(self, number: int, record: int) -> None:
        if not isinstance(self._program.requests[number], p.Failing):
            raise _Ready
        super().answer(number, record)


def _words(address: int, count: int) -> array[int]:
    return array("q", ctypes.string_at(address, count * WORD))


def _answer(session: Session, number: int, record: int) -> None:
    try:
        session.answer(number, record)
    except BaseException as error:  # It cannot pass through native code.
        session._error = error


_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.py_object, ctypes.c_int64, ctypes.c_int64)(_answer)
_ANSWER = ctypes.cast(_CALLBACK, ctypes.c_void_p)
