"""Decodes a large file's events on several cores, a piece each, ahead of its `EventStream`.

This is only a shortcut. A piece is cut where the text looks like the end of an event, and is
decoded only if it holds nothing but ordinary events. The stream uses the result if it finds itself
between two events at that place, and otherwise reads the piece's text as it would any other.
"""

from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from traceq.base.limits import MIB
from traceq.base.processes import process_pool, usable_cores
from traceq.formats.chrome.classifier import NO_EVENT, Classifier, Kinds, Treatments, columns_of
from traceq.formats.chrome.json_events import NO_TIME, RunDecoder
from traceq.formats.chrome.json_stream import Chunk, NotPlain, last_boundary, whole_runs
from traceq.formats.events import Columns, Event, KindTable
from traceq.formats.reader import ReadOptions
from traceq.sources.layers import Chunks

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

# A file that ends before this is read in less time than a process takes to start.
SERIAL_BYTES = 24 * MIB
PIECE_BYTES = 3 * MIB // 2
# One core decompresses and hands out the pieces, and cannot keep more than these busy.
_MOST_WORKERS = 7
_PIECES_PER_WORKER = 3


@dataclass
class Piece:
    """Its kinds are numbered by another table than the reader's."""

    batches: list[Columns]
    # The first event of each kind, in the file's order, with that kind's number and treatment.
    firsts: list[Event]
    kind: Kinds
    treatment: Treatments


def decoded_ahead(chunks: Chunks, options: ReadOptions) -> Generator[Chunk[Piece], None, None]:
    read = 0
    for chunk in chunks:
        yield Chunk(chunk)
        if (read := read + len(chunk)) >= SERIAL_BYTES and options.processes != 1:
            break
    else:
        return
    workers = min((options.processes or usable_cores()) - 1, _MOST_WORKERS)
    with process_pool(workers) as pool:
        if pool:
            yield from _Dispatcher(pool, workers, options.kept_args).in_order(_cut(chunks))
        else:
            yield from map(Chunk, chunks)


def _cut(chunks: Chunks) -> Iterator[bytes]:
    parts: list[bytes | memoryview] = []
    for chunk in chunks:
        if sum(map(len, parts)) + len(chunk) < PIECE_BYTES:
            parts.append(chunk)
            continue
        _, end = last_boundary(chunk) or (0, len(chunk))
        yield b"".join([*parts, memoryview(chunk)[:end]])
        parts = [chunk[end:]]
    yield b"".join(parts)


class _Dispatcher:
    """This process decodes a piece itself whenever the workers are busy, starting or dead."""

    def __init__(self, pool: "Executor", workers: int, kept_args: frozenset[str]) -> None:
        self._pool, self._kept_args = pool, kept_args
        self._room = workers * _PIECES_PER_WORKER
        self._decode_here = _PieceDecoder()
        self._pending: deque[tuple[bytes, Future[Piece | None] | Piece | None]] = deque()
        self._started = self._submit(b"")

    def in_order(self, texts: Iterator[bytes]) -> Iterator[Chunk[Piece]]:
        for text in texts:
            future = self._submit(text) if self._has_room() else None
            self._pending.append((text, future or self._decode_here(text, self._kept_args)))
            while self._pending and (
                len(self._pending) > 2 * self._room or not _is_running(self._pending[0][1])
            ):
                yield self._oldest()
        while self._pending:
            yield self._oldest()

    def _has_room(self) -> bool:
        running = sum(_is_running(result) for _, result in self._pending)
        return running < self._room and not _is_running(self._started)

    def _submit(self, text: bytes) -> "Future[Piece | None] | None":
        try:
            return self._pool.submit(_decode_in_worker, text, self._kept_args)
        except (RuntimeError, OSError):  # A worker has died, or could not be started.
            return None

    def _oldest(self) -> Chunk[Piece]:
        text, result = self._pending.popleft()
        if result is not None and not isinstance(result, Piece):
            result = None if result.exception() else result.result()
        return Chunk(text, result)


def _is_running(result: "Future[Piece | None] | Piece | None") -> bool:
    return result is not None and not isinstance(result, Piece) and not result.done()


class _PieceDecoder:
    def __init__(self) -> None:
        self._classify, self._decode = Classifier(KindTable()), RunDecoder()

    def __call__(self, text: bytes, kept_args: frozenset[str]) -> Piece | None:
        """None if the piece needs mending, or holds events that depend on those before it."""
        firsts: dict[int, Event] = {}
        try:
            # Each run's events are freed before the next is decoded, while they are in the cache.
            batches = list(whole_runs(text, lambda array: self._columns(array, kept_args, firsts)))
        except NotPlain:
            return None
        events = list(firsts.values())
        return Piece(batches, events, *self._classify(events)) if events else None

    def _columns(
        self, array: bytes, kept_args: frozenset[str], firsts: dict[int, Event]
    ) -> Columns:
        run = self._decode(array)
        kind, treatment = self._classify(run.events)
        if (treatment >= NO_EVENT).any() or (run.start == NO_TIME).any():
            raise NotPlain
        new = np.flatnonzero(np.isin(kind, list(firsts), invert=True))
        for at in np.sort(new[np.unique(kind[new], return_index=True)[1]]).tolist():
            event = firsts[kind.item(at)] = run.events[at]
            event.args = event.args.copy()  # The copy lets the text be freed.
        return columns_of(run, kind, treatment, kept_args)


_workers_decoder = cache(_PieceDecoder)


def _decode_in_worker(text: bytes, kept_args: frozenset[str]) -> Piece | None:
    return _workers_decoder()(text, kept_args)
