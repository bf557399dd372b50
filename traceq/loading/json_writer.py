"""Writes placed events as Chrome JSON that Perfetto imports without loss."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from traceq.formats.events import (
    NO_DUR,
    SPAN,
    UNFINISHED,
    Column,
    Event,
    Id,
    decode_args,
    encode_args,
)
from traceq.loading.escapes import without_final_backslashes
from traceq.loading.layout import Layout, Placed

_encode = msgspec.json.Encoder().encode
_DIGITS_ALIKE = bytes.maketrans(b"0123456789E", b"0000000000e")
# Perfetto refuses an escaped surrogate pair, wraps an integer past 64 bits around, and drops the
# args from an overflowing number on. These match the JSON with its digits made alike.
_HAZARD = re.compile(rb"\\u[dD][0abAB]|[:,\[]\s*-?(?:0{19}|[0.]+e\+?000)")


def trace_json(header: dict[str, Any], runs: Iterable[bytes]) -> Iterator[bytes]:
    yield without_final_backslashes(_encode({**header, "traceEvents": []})).removesuffix(b"]}")
    separator = b""
    for run in filter(None, runs):
        yield separator + without_final_backslashes(run)
        separator = b",\n"
    yield b"]}"


def names_json(layout: Layout, process_names: Mapping[Id, str] | None = None) -> bytes:
    events: list[dict[str, Any]] = []
    for pid, new_pid in layout.pids.items():
        if name := process_names[pid] if process_names else layout.process_name(pid):
            events.append({"name": "process_name", "pid": new_pid, "args": {"name": name}})
    for lane in layout.lanes:
        if lane.name:
            place = {"pid": lane.pid, "tid": lane.tid}
            events.append({"name": "thread_name", **place, "args": {"name": lane.name}})
    lanes = {lane.track: lane for lane in layout.lanes if not lane.number}
    for hint in layout.outline.facts.display_hints:
        lane = lanes.get((hint.pid, hint.tid or 0))  # type: ignore[assignment]
        if hint.pid in layout.pids and (lane or hint.name.startswith("process")):
            place = {"pid": layout.pids[hint.pid]} | ({"tid": lane.tid} if lane else {})
            events.append(
                {"name": hint.name, **place, "args": _unstorable_numbers_as_text(decode_args(hint))}
            )
    return _encode([{"ph": "M", **event} for event in events])[1:-1]


def events_json(layout: Layout, batches: Iterable[Placed]) -> Iterator[bytes]:
    kinds = layout.outline.kinds
    categories = [kind.category for kind in kinds]
    pids, tids = [lane.pid for lane in layout.lanes], [lane.tid for lane in layout.lanes]
    for placed in batches:
        ts, dur = microseconds(placed.ts), microseconds(placed.dur.clip(0))
        columns = placed.kind.tolist(), placed.lane.tolist(), ts, dur
        for event, kind, lane, start, length in zip(placed.events, *columns, strict=True):
            event.ts, event.dur = start, length
            event.cat, event.pid, event.tid = categories[kind], pids[lane], tids[lane]
        for at in (placed.dur == UNFINISHED).nonzero()[0].tolist():
            event = placed.events[at]
            event.ph, event.dur = "B" if event.ph == SPAN else event.ph, NO_DUR
        if may_be_unstorable(b"".join([event.args for event in placed.events])):
            for event in placed.events:
                event.args = storable_args(event)
        yield _encode(placed.events)[1:-1]


def microseconds(ns: Column) -> list[float]:
    """A double keeps nanoseconds for the first 100 days; after that only whole microseconds are
    exact.
    """
    doubles: list[float] = np.where(ns < 1 << 53, ns / 1000, ns // 1000 + ns % 1000 / 1000).tolist()
    return doubles


def may_be_unstorable(text: bytes) -> bool:
    alike = text.translate(_DIGITS_ALIKE)
    suspects = (b"\\u", b"0" * 19, b"0e000", b"e+000")
    return any(suspect in alike for suspect in suspects) and bool(_HAZARD.search(alike))


def storable_args(event: Event) -> msgspec.Raw:
    if event.args and may_be_unstorable(bytes(event.args)):
        return encode_args(_unstorable_numbers_as_text(decode_args(event)))
    return event.args


def _unstorable_numbers_as_text(value: Any) -> Any:
    """Numbers that SQL cannot hold are kept as text."""
    if isinstance(value, dict):
        return {key: _unstorable_numbers_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unstorable_numbers_as_text(item) for item in value]
    too_large = isinstance(value, int) and not -(1 << 63) < value < 1 << 63
    return str(value) if too_large or (isinstance(value, float) and math.isinf(value)) else value
