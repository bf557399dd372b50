"""The outline as the model reads it: in SQL's times, and with the args that it asks for."""

import io
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import msgspec
import numpy as np
from isal import isal_zlib

from traceq.base.coded import Coded, numbering
from traceq.base.errors import BadInput
from traceq.formats.chrome.kept_args import EMPTY, args_as_lines, projected
from traceq.formats.events import Column, Event, Kind, decode_args
from traceq.formats.reader import CHANGED, Facts
from traceq.integrity.scan import ScannedTrace
from traceq.model.spans import Spans
from traceq.work.nesting import NONE, Intervals, pick

Args = dict[str, Any]
_RUNS = 16


class _ArgsBatch:
    """The args of a run of events. Most recur, so each distinct line of JSON is kept once."""

    def __init__(self, lines: bytes) -> None:
        coded = Coded.of(io.BytesIO(lines))
        self.line = coded.codes.astype(np.int32)
        self._packed = isal_zlib.compress(b"".join(coded.values), 0)

    def of(self, positions: Column) -> Coded[bytes]:
        lines = io.BytesIO(isal_zlib.decompress(self._packed)).readlines()
        return Coded(self.line[positions].astype(np.int64), lines).used()


class Events:
    """An event's id is its number among the spans. Points are numbered on from there."""

    def __init__(self, scanned: ScannedTrace, arg_names: frozenset[str]) -> None:
        self.outline, self.shift = scanned.outline, scanned.summary.shift_ns
        self._reader, self._arg_names = scanned.reader, arg_names
        self._thread_of_kind = self.outline.kind_numbers(lambda kind: kind.track)
        self._name_of_kind = Coded.of(kind.name for kind in self.outline.kinds)

    def at(self, ids: Column) -> Intervals:
        """NONE gives the thread NONE."""
        outline, is_known = self.outline, ids != NONE
        if is_known.all():
            thread = self._thread_of_kind.take(outline.kind.take(ids))
            return Intervals(thread, outline.start[ids] - self.shift, outline.end(ids) - self.shift)
        found = np.full((3, len(ids)), NONE)
        found[:, is_known] = self.at(ids[is_known])
        return Intervals(*found)

    def kinds(self, ids: Column) -> Coded[Kind]:
        return Coded(pick(self.outline.kind, ids).astype(np.int64), self.outline.kinds).used()

    def names(self, ids: Column) -> Coded[str]:
        return self._name_of_kind.only(pick(self.outline.kind, ids)).used()

    def spans(self, ids: Column) -> Spans:
        return Spans(ids, self.at(ids), self.names(ids))

    def on_host(self, test: Callable[[Kind], object]) -> Spans:
        return self.spans(self.outline.select(lambda kind: not kind.on_device and test(kind)))

    def finished(self, spans: Spans) -> Spans:
        return spans.only(self.outline.dur[spans.id] >= 0)

    def points(self, test: Callable[[Kind], object]) -> Spans:
        outline = self.outline
        at = np.flatnonzero(Coded(outline.point_kind, outline.kinds).where(test))  # type: ignore[arg-type]
        kind, time = outline.point_kind[at], outline.point_time[at] - self.shift
        when = Intervals(self._thread_of_kind[kind], time, time)
        return Spans(at + len(outline.kind), when, self._name_of_kind.only(kind).used())

    def moments(self, ids: Column) -> Spans:
        """The starts of these spans and points."""
        outline = self.outline
        kind = np.append(outline.kind, outline.point_kind)[ids]
        time = np.append(outline.start, outline.point_time)[ids] - self.shift
        when = Intervals(self._thread_of_kind[kind], time, time)
        return Spans(ids, when, self._name_of_kind.only(kind).used())

    def moments_named(self, *names: str) -> Spans:
        """In time order. PyTorch's Python exporter writes each instant as a span."""
        if not any(kind.name in names for kind in self.outline.kinds):
            return Spans.joined()
        points = self.points(lambda kind: kind.name in names).id
        found = self.moments(np.append(points, self.outline.select(lambda k: k.name in names)))
        return found.only(np.argsort(found.at.start, kind="stable"))

    def args(self, ids: Column, *names: str) -> Coded[Args]:
        """Those args of each event. Events with the same values share a dictionary."""
        assert self._arg_names.issuperset(names)
        codes, distinct = np.zeros(len(ids), np.int64), numbering(EMPTY)
        asked = np.flatnonzero(ids != NONE)
        place = self._place_in_file(ids[asked])
        order = np.argsort(place, kind="stable")
        asked, place, first = asked[order], place[order], 0
        for batch in self._batches if len(asked) else ():
            since, until = np.searchsorted(place, [first, first + len(batch.line)])
            if until > since:
                own = batch.of(place[since:until] - first)
                kept = projected(own.values, frozenset(names)).split(b"\n")[:-1]
                codes[asked[since:until]] = np.array([distinct[it] for it in kept])[own.codes]
            first += len(batch.line)
        return Coded(codes, [decode_args(Event(args=msgspec.Raw(line))) for line in distinct])

    def _place_in_file(self, ids: Column) -> Column:
        after, point = self.outline.point_after, ids - len(self.outline.kind)
        of_spans = ids + np.searchsorted(after, ids, "right")
        return np.where(point < 0, of_spans, pick(after, point.clip(NONE)) + point)

    @cached_property
    def _batches(self) -> list[_ArgsBatch]:
        """The file is read again if need be."""
        outline, reader, names = self.outline, self._reader, self._arg_names
        if names <= outline.kept_args:
            return _batched(map(isal_zlib.decompress, outline.args))
        with reader.source.blamed():
            runs = reader.batches(Facts(), names)
            batches = _batched(args_as_lines(run.events(), names) for run in runs)
            if sum(len(it.line) for it in batches) < len(outline.kind) + len(outline.point_kind):
                raise BadInput(CHANGED)
        return batches


def _batched(texts: Iterator[bytes]) -> list[_ArgsBatch]:
    """The more lines a batch has, the more of them recur."""
    return [*map(_ArgsBatch, iter(lambda: b"".join(islice(filter(None, texts), _RUNS)), b""))]


def text_of(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()
