"""Times each step by the work that it launched. Where the host runs ahead, a marker is too short.

markers  [0][1][2]
device     [0--------][1--------][2--------]
windows  |0----------|1---------|2---------|
"""

from typing import NamedTuple

import numpy as np

from traceq.formats.events import Column, Mask
from traceq.formats.hints import ABSENT
from traceq.formats.outline import NEVER, Outline
from traceq.integrity.markers import Markers
from traceq.producers import roles
from traceq.producers.compilers import COMPILES
from traceq.work.linking import Work
from traceq.work.nesting import NONE, pick

# An idle device starts work much sooner than this after its launch.
_QUEUED_NS = 1_000_000
# A step is not timed if more than this share of its launches had not run when the trace ended.
_NEGLIGIBLE = 0.02


class Window(NamedTuple):
    start: int
    end: int
    # False if the trace ends while the step's work is still queued.
    finished: bool


def step_at(steps: Markers, times: Column) -> Column:
    """The position of the marker that holds each time, or NONE."""
    start = np.array([marker.start for marker in steps.markers], np.int64)
    end = np.array([marker.end for marker in steps.markers], np.int64)
    step = np.searchsorted(start, times, "right") - 1
    return np.where(times < pick(end, step, ABSENT), step, NONE)


def marked_on_device(outline: Outline, steps: Markers) -> bool:
    return len(steps.spans) > 0 and outline.kind_of(int(steps.spans[0])).on_device


def steps_of(outline: Outline, work: Work, steps: Markers) -> Column:
    """The position of the step that launched each piece of work, or NONE."""
    holds_the_work = marked_on_device(outline, steps)
    return step_at(steps, outline.start[work.span] if holds_the_work else work.asked_at)


def find_windows(outline: Outline, work: Work, steps: Markers) -> list[Window]:
    if not steps.markers:
        return []
    step = steps_of(outline, work, steps)
    work_end = np.full(len(steps.markers), -NEVER)
    np.maximum.at(work_end, step[step != NONE], work.end[step != NONE])
    unfinished = _still_queued(outline, work, steps, work_end)
    windows, end = [], _busy_before(outline, work, steps, step)
    for marker, last, queued in zip(steps.markers, work_end.tolist(), unfinished, strict=True):
        start, end = max(marker.start, end), max(marker.end, last, end)
        windows.append(Window(start, end, finished=not queued))
    return windows


def _launched_before(outline: Outline, work: Work, since: int) -> Mask:
    """The work that was launched before a time, whether or not its launch was recorded."""
    calls = outline.select(lambda kind: kind.role == roles.CALL)
    later_ids = outline.correlation_of(calls[outline.start[calls] >= since])
    later_ids = later_ids[later_ids != ABSENT]
    ids = outline.correlation_of(work.span)
    unrecorded = work.start <= since
    if len(later_ids):
        unrecorded |= (ids != ABSENT) & (ids < later_ids.min())
    if work.runs and (work.asked_at >= since).any():  # Runs keep their order.
        first_run = work.start[work.asked_at >= since].min()
        unrecorded |= (work.runs.of_span[work.span] != NONE) & (work.start < first_run)
    return np.where(work.asked_at == ABSENT, unrecorded, work.asked_at < since)


def _busy_before(outline: Outline, work: Work, steps: Markers, step: Column) -> int:
    """When the device was done with what came before the first step."""
    if outline.facts.stamp and outline.facts.stamp.busy_until is not None:
        return outline.facts.stamp.busy_until
    earlier = _launched_before(outline, work, steps.markers[0].start) & (step == NONE)
    if earlier.any():
        return int(work.end[earlier].max())
    mine = np.flatnonzero((step == 0) & (work.launch != NONE))
    if not len(mine):
        return -NEVER
    # XLA spreads a program over the CPU's threads, so together they are one stream.
    stream = outline.by_kind(work.span[mine], lambda kind: kind.on_device and kind.track)
    busiest = mine[stream == np.bincount(stream, (work.end - work.start)[mine] + 1).argmax()]
    first = busiest[work.start[busiest].argmin()]
    waited = work.start[first] - work.issued_at[first]
    # A program's first run is slow to start, and the compile before it belongs to the step.
    compiles = outline.start[outline.select(lambda kind: kind.name in COMPILES)]
    is_first_run = ((steps.markers[0].start <= compiles) & (compiles < work.start[first])).any()
    return int(work.start[first]) if waited > _QUEUED_NS and not is_first_run else -NEVER


def _still_queued(outline: Outline, work: Work, steps: Markers, work_end: Column) -> Mask:
    count = len(steps.markers)
    last_work = work.end.max(initial=-NEVER)
    marker_end = np.array([marker.end for marker in steps.markers], np.int64)
    with_work = np.flatnonzero(work_end > -NEVER)
    after_the_last = np.arange(count) > (with_work[-1] if len(with_work) else count)
    launches = outline.select(lambda kind: kind.launches_kernels)
    launched_at = outline.start[launches]
    step = step_at(steps, launched_at) + 1
    answered_until = work.issued_at[work.launch != NONE]
    # Launches may have no kernels for other reasons, but then the device is not behind.
    unanswered = (launched_at < last_work) & (len(answered_until) > 0)
    unanswered &= launched_at > answered_until.max(initial=-NEVER)
    waiting = np.bincount(step[unanswered], minlength=count + 1)[1:]
    made = np.bincount(step, minlength=count + 1)[1:]
    queued: Mask = (after_the_last & (marker_end < last_work)) | (waiting > _NEGLIGIBLE * made)
    return queued
