"""Joins `B` and `E` events into spans, so that nothing downstream needs to know of them."""

from collections import defaultdict

import numpy as np

from traceq.formats.events import SPAN, UNFINISHED, Event, Track, decode_args, encode_args
from traceq.formats.json_events import Run

_Timed = tuple[Event, int, int]


class Pairing:
    def __init__(self) -> None:
        self._open: dict[Track, list[tuple[Event, int]]] = defaultdict(list)

    def pair(self, run: Run) -> Run:
        paired: list[_Timed] = []
        for event, at, dur in zip(run.events, run.start.tolist(), run.dur.tolist(), strict=True):
            if event.ph not in ("B", "E"):
                paired.append((event, at, dur))
                continue
            stack = self._open[event.pid, event.pid if event.tid is None else event.tid]
            if event.ph == "B":
                event.ph, event.args = SPAN, event.args.copy()  # Lets go of the whole chunk.
                stack.append((event, at))
            elif (depth := _matching_depth(stack, event.name)) is None:
                event.ph = "i"  # An end whose beginning was before the recording.
                paired.append((event, at, 0))
            else:
                begin, start = stack.pop(depth)
                if event.args:
                    begin.args = encode_args(decode_args(begin) | decode_args(event))
                paired.append((begin, start, max(at - start, UNFINISHED)))
        return _as_run(paired)

    def unfinished(self) -> Run:
        stacks = self._open.values()
        return _as_run([(event, start, UNFINISHED) for stack in stacks for event, start in stack])


def _matching_depth(stack: list[tuple[Event, int]], name: str) -> int | None:
    for depth in reversed(range(len(stack))):
        if not name or stack[depth][0].name == name:
            return depth
    return None


def _as_run(timed: list[_Timed]) -> Run:
    start = np.array([entry[1] for entry in timed], np.int64)
    dur = np.array([entry[2] for entry in timed], np.int64)
    return Run([entry[0] for entry in timed], start, dur)
