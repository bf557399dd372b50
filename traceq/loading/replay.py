"""For a query that reads no args, the outline has all there is to load: no second reading."""

from collections.abc import Iterator

import numpy as np

from traceq.formats.events import FLOW_PHASES, INSTANT_PHASES, SPAN, ArgNames, Batch, Event
from traceq.formats.outline import Outline
from traceq.formats.reader import Facts, Reader

_BATCH_EVENTS = 8192
# Flows are left out. No built-in query reads them, and a user's own gets the whole file.
_PHASES = INSTANT_PHASES | FLOW_PHASES | {SPAN}


def can_replay(outline: Outline, wanted: ArgNames) -> bool:
    counted = zip(outline.kinds, outline.events_of_kind, strict=False)
    return wanted == frozenset() and all(kind.phase in _PHASES for kind, n in counted if n)


class Replay(Reader):
    def __init__(self, outline: Outline) -> None:
        self._outline = outline

    def batches(self, facts: Facts, wanted: ArgNames = None) -> Iterator[Batch]:
        outline = self._outline
        is_instant = np.array([kind.phase in INSTANT_PHASES for kind in outline.kinds], np.bool_)
        instants = is_instant[outline.point_kind]
        points = outline.point_kind[instants], outline.point_time[instants]
        for kind, start, dur in (
            (outline.kind, outline.start, outline.dur),
            (*points, points[1] * 0),
        ):
            for at in range(0, len(kind), _BATCH_EVENTS):
                part = slice(at, at + _BATCH_EVENTS)
                kinds = map(outline.kinds.__getitem__, kind[part].tolist())
                events = [Event(entry.phase, "", entry.name, s=entry.scope) for entry in kinds]
                yield Batch(kind[part], start[part], dur[part], events.copy)
