"""Finds the stretches in which a thread waits for work, recorded as such or not."""

from typing import NamedTuple

import numpy as np

from traceq.formats.events import Column, Mask
from traceq.path.work_links import LATENCY_NS, WorkPieces
from traceq.work.nesting import NONE, Intervals, pick

# A woken thread runs again within this time, or within a third of its wait on a busy machine.
_WAKING_NS = 300_000


class Waits(NamedTuple):
    """Each lasts until its `work` ends."""

    at: Intervals
    work: Column
    # The position of the span or the stretch in which it happens.
    source: Column


def ended_within(work: WorkPieces, candidates: Mask, spans: Intervals, slack: int = 0) -> Waits:
    """For each span, a wait for the last of the candidates to end inside it, if one does."""
    found: Column = np.full(len(spans.start), NONE)
    for lane in work.lanes().values():
        if len(lane := lane[candidates[lane]]):
            found = work.later_of(found, work.last_to_end(lane, spans.end + slack, spans.end))
    end = np.minimum(pick(work.end, found, NONE), spans.end)
    source = np.flatnonzero((found != NONE) & (end > spans.start))
    return Waits(spans._replace(end=end).only(source), found[source], source)


def woken_by(work: WorkPieces, candidates: Mask, spans: Intervals, slack: int = 0) -> Waits:
    """Only the waits after which the span ends so soon that it can be no coincidence."""
    waits = ended_within(work, candidates, spans, slack)
    waited, rest = waits.at.end - waits.at.start, spans.end[waits.source] - waits.at.end
    return only(waits, (waited > rest) & (rest <= np.maximum(_WAKING_NS, waited // 3)))


def held_up_by(work: WorkPieces, candidates: Mask, calls: Intervals, usual: Column) -> Waits:
    """A launch blocks while the device's queue is full, and returns as soon as some work ends."""
    long = np.flatnonzero(calls.end - calls.start > usual + usual // 2)
    waits = ended_within(work, candidates, calls.only(long))
    call = long[waits.source]
    is_prompt = calls.end[call] - waits.at.end <= np.minimum(usual[call] + 1000, LATENCY_NS)
    return only(waits._replace(source=call), is_prompt)


def only(waits: Waits, chosen: Mask) -> Waits:
    return Waits(waits.at.only(chosen), waits.work[chosen], waits.source[chosen])
