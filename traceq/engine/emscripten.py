"""The few services that Perfetto's Emscripten build asks of its host."""

import ctypes
import sys
import time
from collections.abc import Callable
from typing import Any, cast

import wasmtime

PAGE = 65536
_ENOSYS = 52


class Host:
    """An instance of the module. It has no file system, so SQL cannot reach the user's files."""

    def __init__(self, engine: wasmtime.Engine, module: wasmtime.Module, wide: bool) -> None:
        self.store = wasmtime.Store(engine)
        self.word_bytes = 8 if wide else 4
        self.pointer_type = wasmtime.ValType.i64() if wide else wasmtime.ValType.i32()
        self._heap_max = (16 << 30) if wide else (4 << 30) - PAGE
        imports = [self._import(entry) for entry in module.imports]
        self.exports: Any = wasmtime.Instance(self.store, module, imports).exports(self.store)
        self._memory = cast(wasmtime.Memory, self.exports["memory"])

    def call(self, name: str, *arguments: int) -> Any:
        return self.exports[name](self.store, *arguments)

    def unsigned(self, word: int) -> int:
        """Above 2 GiB, 32-bit pointers arrive negative."""
        return word & ((1 << 8 * self.word_bytes) - 1)

    @property
    def size(self) -> int:
        return self._memory.data_len(self.store)

    def view(self, pointer: int, length: int) -> memoryview:
        """Valid until the memory next grows."""
        start, length = self.unsigned(pointer), self.unsigned(length)
        if start + length > self.size:
            raise IndexError("the engine named an address outside its memory")
        base = ctypes.addressof(self._memory.data_ptr(self.store).contents)
        return memoryview((ctypes.c_ubyte * length).from_address(base + start)).cast("B")

    def grow_to(self, wanted: int) -> bool:
        if wanted > self._heap_max:
            return False
        try:
            self._memory.grow(self.store, max(0, -((self.size - wanted) // PAGE)))
        except wasmtime.WasmtimeError:
            return False
        return True

    def _import(self, entry: wasmtime.ImportType) -> wasmtime.Func:
        signature = entry.type
        assert isinstance(signature, wasmtime.FuncType)
        services: dict[str | None, Callable[..., Any]] = {
            "emscripten_resize_heap": self._resize_heap,
            "emscripten_get_heap_max": lambda: self._heap_max,
            "emscripten_get_now": lambda: time.monotonic() * 1e3,
            "emscripten_date_now": lambda: time.time() * 1e3,
            "clock_time_get": self._clock_time_get,
            "environ_sizes_get": self._environ_sizes_get,
            "environ_get": lambda *_: 0,
            "fd_write": self._fd_write,
            "emscripten_err": lambda message: print(self._string(message), file=sys.stderr),
            "_abort_js": lambda: sys.exit("the engine aborted"),
            "__assert_fail": lambda condition, *_: sys.exit(self._string(condition)),
            "_gmtime_js": self._broken_down_time,
            "_localtime_js": self._broken_down_time,
            "_timegm_js": self._timegm,
        }
        failure = _ENOSYS if entry.module.startswith("wasi") else -_ENOSYS
        result = failure if signature.results else None
        return wasmtime.Func(self.store, signature, services.get(entry.name, lambda *_: result))

    def _resize_heap(self, wanted: int) -> int:
        wanted = self.unsigned(wanted)
        if self.grow_to(wanted + (16 << 20)) or self.grow_to(wanted):
            return 1
        print("out of memory", file=sys.stderr, flush=True)
        return 0

    def _clock_time_get(self, clock: int, _precision: int, result: int) -> int:
        now = time.time_ns() if clock == 0 else time.monotonic_ns()
        self.view(result, 8)[:] = now.to_bytes(8, "little")
        return 0

    def _environ_sizes_get(self, count: int, size: int) -> int:
        self._put_word(count, 0)
        self._put_word(size, 0)
        return 0

    def _fd_write(self, _descriptor: int, vectors: int, count: int, written: int) -> int:
        words = self.view(vectors, 2 * count * self.word_bytes)
        spans = (words.cast("Q") if self.word_bytes == 8 else words.cast("I")).tolist()
        data = b"".join(map(self.view, spans[::2], spans[1::2]))
        sys.stderr.buffer.write(data)
        sys.stderr.flush()
        self._put_word(written, len(data))
        return 0

    def _broken_down_time(self, seconds: int, result: int) -> None:
        """Local time is UTC, so that a query answers the same everywhere."""
        at = time.gmtime(seconds)
        clock = (at.tm_sec, at.tm_min, at.tm_hour, at.tm_mday, at.tm_mon - 1, at.tm_year - 1900)
        members = self.view(result, 36).cast("i")
        for index, value in enumerate((*clock, (at.tm_wday + 1) % 7, at.tm_yday - 1, 0)):
            members[index] = value

    def _timegm(self, pointer: int) -> int:
        import calendar

        second, minute, hour, day, month, year = self.view(pointer, 24).cast("i")
        return calendar.timegm((year + 1900, month + 1, day, hour, minute, second))

    def _put_word(self, pointer: int, value: int) -> None:
        self.view(pointer, self.word_bytes)[:] = value.to_bytes(self.word_bytes, "little")

    def _string(self, pointer: int) -> str:
        data = bytes(self.view(pointer, min(4096, self.size - self.unsigned(pointer))))
        return data.partition(b"\0")[0].decode(errors="replace")
