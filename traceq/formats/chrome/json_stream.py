"""Cuts a Chrome JSON stream into runs of whole events, mending or salvaging where it must.

A run is decoded in one call. It ends at text that looks like a boundary between events; if it
decodes, the guess was right, since no other prefix of an array is valid with a `]` added. Only a
run that fails is gone through event by event, so sound files do not pay for the mending.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from traceq.base import limits
from traceq.base.errors import BadInput
from traceq.formats.chrome.json_mend import (
    Incomplete,
    Mender,
    Unmendable,
    may_hold_paths,
    mend_paths,
)
from traceq.formats.format import STRAY_LINES
from traceq.sources.layers import Damage
from traceq.sources.source import HEAD_BYTES

T = TypeVar("T")
D = TypeVar("D")

_ARRAY_START = re.compile(rb'\A\s*\[|"traceEvents"\s*:\s*\[')
_BOUNDARY = re.compile(rb"\}\s*,\s*(?=\{)")
_LAST_COMMA = re.compile(rb"\}\s*,\s*\Z")
_EVENT_START = re.compile(rb'(?<=[,\s\0])\{\s*"(?:ph|name|cat|args|pid)"\s*:')
_SEPARATORS = re.compile(rb"[\s,]*")
_INVALID = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# Mending looks ahead, so it stops this far from the buffer's end. Its result then does not depend
# on where the chunks were split.
_LOOKAHEAD_BYTES = 4096
# A run's objects are made, read and freed in turn, which is quickest inside the CPU's cache.
_RUN_BYTES = 256 * 1024
_ANY = msgspec.json.Decoder(float_hook=float)


@dataclass
class Chunk(Generic[D]):
    text: bytes
    # What another process made of the text, on the guess that it begins between two events.
    decoded: D | None = None


class NotPlain(Exception):
    """The text is not simply a list of whole, valid events."""


class EventStream(Generic[T, D]):
    """`decode` is given valid-looking JSON arrays, and raises if one is not valid after all.

    `is_unescaped` says whether the file's writer left its backslashes unescaped.
    """

    def __init__(
        self,
        chunks: Iterator[Chunk[D]],
        decode: Callable[[bytes], T],
        damage: list[Damage],
        is_unescaped: Callable[[], bool] = bool,
    ) -> None:
        self._is_unescaped = is_unescaped
        self.header: dict[str, Any] = {}
        self.repairs: Counter[str] = Counter()
        self._chunks = chunks
        # What is left of the chunk that is being read.
        self._unread = memoryview(b"")
        self._decode = decode
        self._damage = damage
        self._buffer = b""
        self._at_end = False
        self._array_closed = False

    def __iter__(self) -> Iterator[T | Chunk[D]]:
        """Runs of events, and in their place the chunks whose decoding can be trusted."""
        if (is_bare := self._read_header()) is None:
            return
        while not self._array_closed:
            before = len(self._buffer)
            yield from self._whole_runs()
            if self._at_end and not self._array_closed:
                self._damage.append(Damage("its JSON stops inside the list of events"))
                return
            if not self._array_closed:
                yield from self._decoded_chunks()
                self._refill(len(self._buffer) == before, limits.EVENT_BYTES, "one event")
        self._read_trailer(is_bare)

    def _decoded_chunks(self) -> Iterator[T | Chunk[D]]:
        """If the buffer is whole events, the next chunk does begin between two, as was guessed.

        The first chunk that cannot be used is left in `_unread`, for the ordinary reading.
        """
        while not self._unread and (chunk := next(self._chunks, None)):
            self._unread = memoryview(chunk.text)
            if chunk.decoded is None:
                return
            try:
                runs = list(whole_runs(self._buffer, self._decode))
            except NotPlain:
                return
            self._buffer, self._unread = b"", memoryview(b"")
            yield from runs
            yield chunk

    def _read(self) -> memoryview | None:
        while not self._unread:
            if (chunk := next(self._chunks, None)) is None:
                return None
            self._unread = memoryview(chunk.text)
        text, self._unread = self._unread[:_RUN_BYTES], self._unread[_RUN_BYTES:]
        return text

    def _refill(self, stuck: bool, limit: int, of_what: str) -> None:
        if len(self._buffer) > limit:
            raise BadInput(
                f"it is past traceq's limit of {limit >> 20} MiB for {of_what}. No profiler "
                "writes that; check where the file came from."
            )
        # Doubling keeps the retries on one huge event linear.
        wanted = min(len(self._buffer) if stuck else 0, limit - len(self._buffer))
        pieces = [memoryview(self._buffer)]
        while wanted >= 0 and (chunk := self._read()) is not None:
            pieces.append(chunk)
            wanted -= len(chunk)
        self._at_end = wanted >= 0
        self._buffer = b"".join(pieces)

    def _read_header(self) -> bool | None:
        """Whether the file is a bare array; None if it is cut before its events begin."""
        while not self._at_end and len(self._buffer) < HEAD_BYTES:
            self._refill(True, limits.HEADER_BYTES, "a header")
        head = self._buffer[:HEAD_BYTES]
        if not re.match(rb"\s*(?:\{|\[\s*\])", head) and (stray := STRAY_LINES.match(head)):
            self._buffer = self._buffer[stray.end() :]
            self.repairs["text before the start"] += 1
        while not (start := _ARRAY_START.search(self._buffer)):
            if self._at_end:
                if self._is_whole_json(self._buffer):
                    raise BadInput(
                        "this JSON has no `traceEvents`, so it is not a trace. Name the file "
                        "that the profiler wrote."
                    )
                self._damage.append(Damage("its JSON stops before the first event"))
                return None
            self._refill(True, limits.HEADER_BYTES, "a header")
        header, self._buffer = self._buffer[: start.start()], self._buffer[start.end() :]
        self._add_to_header(header.rstrip().removesuffix(b",") + b"}" if header else b"{}")
        return not header

    def _is_whole_json(self, data: bytes) -> bool:
        try:
            Mender(data.strip()).object(depth=1)
        except (Incomplete, Unmendable):
            return False
        return True

    def _read_trailer(self, is_bare: bool) -> None:
        while not self._at_end:
            self._refill(True, limits.HEADER_BYTES, "what follows the events")
        trailer = self._buffer.strip(b"\0\x1a \t\r\n")
        if re.search(rb'"traceEvents"\s*:|"ph"\s*:\s*"', trailer):
            self._damage.append(Damage("more events follow the end of its list", at_end=False))
        elif is_bare:
            self.repairs["text after the end"] += bool(trailer)
        elif not self._add_to_header(b"{" + trailer.removeprefix(b",")):
            self._damage.append(Damage("its JSON stops after the last event, before its end"))

    def _add_to_header(self, text: bytes) -> bool:
        """False if the text is cut short."""
        try:
            self.header |= _ANY.decode(text)
        except (*_INVALID, TypeError, ValueError):
            mender = Mender(text.strip())
            try:
                self.header |= _ANY.decode(mender.object(depth=1))
                self.repairs += mender.repairs or Counter({"text after the end": 1})
            except (Incomplete, Unmendable, *_INVALID):
                if not text.endswith(b"}") or text.count(b"{") > text.count(b"}"):
                    return False
                self.repairs["unreadable header"] += 1
        return True

    def _whole_runs(self) -> Iterator[T]:
        buffer = self._buffer
        boundary = last_boundary(buffer)
        if boundary is not None:
            try:
                run = self._checked(b"".join((b"[", memoryview(buffer)[: boundary[0]], b"]")))
            except _INVALID:
                boundary = None
            else:
                self._buffer = buffer[boundary[1] :]
                yield run
        if boundary is None or self._at_end:
            events = list(self._one_by_one())
            if events:
                yield self._checked(b"[" + b",".join(events) + b"]")

    def _checked(self, text: bytes) -> T:
        _require_utf8(text)
        if not (may_hold_paths(text) and self._is_unescaped()):
            return self._decode(text)
        text, paths = mend_paths(text)
        run = self._decode(text)
        self.repairs["stray backslash"] += paths
        return run

    def _one_by_one(self) -> Iterator[bytes]:
        buffer, position = self._buffer, 0
        safe_end = len(buffer) if self._at_end else len(buffer) - _LOOKAHEAD_BYTES
        while True:
            separators = _SEPARATORS.match(buffer, position)
            assert separators
            position = start = separators.end()
            if start >= safe_end:
                break
            if buffer[start : start + 1] == b"]":
                self._array_closed, position = True, start + 1
                break
            try:
                event, end, repairs = _next_event(buffer, start)
            except Incomplete:
                break
            except Unmendable:
                resume = _EVENT_START.search(buffer, start + 1)
                if resume is None:
                    break
                self._damage.append(Damage("part of its JSON is unreadable", at_end=False))
                position = resume.start()
                continue
            if end > safe_end:
                break
            self.repairs += repairs
            position = end
            yield event
        self._buffer = buffer[position:]


def whole_runs(text: bytes, decode: Callable[[bytes], T]) -> Iterator[T]:
    """The runs of a text in which every event is followed by a comma."""
    start, view = 0, memoryview(text)
    while start < len(text):
        boundary = len(text) - start > _RUN_BYTES and _BOUNDARY.search(text, start + _RUN_BYTES)
        if not (boundary := boundary or _LAST_COMMA.search(text, max(start, text.rfind(b"}")))):
            raise NotPlain
        yield _plain_run(b"".join((b"[", view[start : boundary.start() + 1], b"]")), decode)
        start = boundary.end()


def _plain_run(array: bytes, decode: Callable[[bytes], T]) -> T:
    if may_hold_paths(array):
        raise NotPlain
    try:
        _require_utf8(array)
        return decode(array)
    except _INVALID as error:
        raise NotPlain from error


def _require_utf8(text: bytes) -> None:
    """msgspec does not look at the strings that it skips."""
    if not text.isascii():
        text.decode()


def last_boundary(buffer: bytes) -> tuple[int, int] | None:
    brace = len(buffer)
    for _ in range(64):
        brace = buffer.rfind(b"}", 0, brace)
        if brace < 0:
            break
        if match := _BOUNDARY.match(buffer, brace):
            return brace + 1, match.end()
    return None


def _next_event(buffer: bytes, start: int) -> tuple[bytes, int, Counter[str]]:
    if buffer[start : start + 1] != b"{":
        raise Unmendable
    if boundary := _BOUNDARY.search(buffer, start):
        event = buffer[start : boundary.start() + 1]
        try:
            _ANY.decode(event)
        except _INVALID:
            pass
        else:
            return event, boundary.start() + 1, Counter()
    mender = Mender(buffer, start)
    return mender.object(), mender.position, mender.repairs
