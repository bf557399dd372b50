"""Times each step by the work that it launched. Where the host runs ahead, a marker is too short.

markers  [0][1]                    [2]
device     [0--------][1--------]    [2--------]
windows  |0----------|1---------|2-------------|
"""

from dataclasses import dataclass, replace

import numpy as np

from traceq.formats.events import Column, Mask
from traceq.formats.hints import ABSENT
from traceq.formats.outline import NEVER, Outline
from traceq.integrity.between_markers import Gaps, follows_on
from traceq.integrity.markers import Markers
from traceq.integrity.serving import after_waits
from traceq.vocabulary import roles
from traceq.vocabulary.compilers import COMPILES
from traceq.vocabulary.serving import SGLANG, VLLM
from traceq.work.linking import Work
from traceq.work.nesting import NONE, pick

# An idle device starts work much sooner than this after its launch.
_QUEUED_NS = 1_000_000
# Work that waited for another stream starts within this time.
_NEXT_NS = 50_000
# A step is not timed if more than this share of its launches had not run when the trace ended.
_NEGLIGIBLE = 0.02


@dataclass
class Windows:
    """Every column has a value for each step."""

    start: Column
    end: Column
    # False if the trace ends while the step's work is still queued.
    finished: Mask
    # What the host asks for in this stretch is the step's: its marker, and its part of the gaps.
    since: Column
    until: Column
    # For each piece of the trace's work, the position of its step or NONE.
    of_work: Column


def position_at(since: Column, until: Column, times: Column) -> Column:
    step = np.searchsorted(since, times, "right") - 1
    return np.where(times < pick(until, step, ABSENT), step, NONE)


def step_at(steps: Markers, times: Column) -> Column:
    """The position of the marker that holds each time, or NONE."""
    return position_at(*steps.times(), times)


def marked_on_device(outline: Outline, steps: Markers) -> bool:
    return len(steps.spans) > 0 and outline.kind_of(int(steps.spans[0])).on_device


def find_windows(
    outline: Outline, work: Work, steps: Markers, lost: list[tuple[int, int]]
) -> Windows:
    marker_start, marker_end = steps.times()
    if not steps.markers:
        none = marker_start
        return Windows(none, none, none > 0, none, none, np.full(len(work.span), NONE))
    if marked_on_device(outline, steps):
        work = replace(work, asked_at=outline.start[work.span], issued_at=work.end)
    since, until = steps.times()
    follows = follows_on(outline, steps, lost)
    apart = np.flatnonzero(follows[1:] & (since[1:] > until[:-1]))
    if len(apart) or steps.server:
        gaps = Gaps(outline, work, steps)
        until[apart] = since[apart + 1] = gaps.splits(until[apart], since[apart + 1])
    if steps.server in (VLLM, SGLANG):
        busy_until = np.maximum(marker_end, _work_ends(work, since, until)[1])
        resumes = after_waits(outline, steps, np.maximum.accumulate(busy_until)[:-1])
        waited = np.flatnonzero(resumes != NONE) + 1
        follows[waited], since[waited] = False, resumes[waited - 1]
        following = np.append(since[1:], outline.last_ns + 1)
        for at in np.flatnonzero(np.append(~follows[1:], True)).tolist():
            until[at] = gaps.after_sampling(int(marker_end[at]), int(following[at]))
    cut = outline.facts.stamp
    if cut and cut.asked_in:
        since[0], until[-1] = cut.asked_in

    step, work_end = _work_ends(work, since, until)
    if cut and cut.busy_until is not None:
        first = cut.busy_until
    else:
        first = max(int(marker_start[0]), _busy_before(outline, work, steps, step))
    asked_until = marker_end if len(work.span) else until
    end = np.maximum.accumulate(np.maximum(np.maximum(asked_until, work_end), first))
    start = np.append(first, np.maximum(end[:-1], np.where(follows, first, since)[1:]))
    finished = ~_still_queued(outline, work, since, until, work_end)
    return Windows(start, end, finished, since, until, step)


def _work_ends(work: Work, since: Column, until: Column) -> tuple[Column, Column]:
    """The step of each piece of work, and when each step's work has ended."""
    step, work_end = position_at(since, until, work.asked_at), np.full(len(since), -NEVER)
    np.maximum.at(work_end, step[step != NONE], work.end[step != NONE])
    return step, work_end


def _launched_before(outline: Outline, work: Work, since: int) -> Mask:
    """The work that was launched before a time, whether or not its launch was recorded."""
    calls = outline.select(lambda kind: kind.role == roles.CALL)
    later_ids = outline.correlation_of(calls[outline.start[calls] >= since])
    later_ids = later_ids[later_ids != ABSENT]
    ids = outline.correlation_of(work.span)
    unrecorded = work.start <= since
    if len(later_ids):
        unrecorded |= (ids != ABSENT) & (ids != 0) & (ids < later_ids.min())
    if work.runs and (work.asked_at >= since).any():  # Runs keep their order.
        first_run = work.start[work.asked_at >= since].min()
        unrecorded |= (work.runs.of_span[work.span] != NONE) & (work.start < first_run)
    return np.where(work.asked_at == ABSENT, unrecorded, work.asked_at < since)


def _busy_before(outline: Outline, work: Work, steps: Markers, step: Column) -> int:
    """When the device was done with what came before the first step."""
    earlier = _launched_before(outline, work, steps.markers[0].start) & (step == NONE)
    if earlier.any():
        return int(work.end[earlier].max())
    mine = np.flatnonzero((step == 0) & (work.launch != NONE))
    if not len(mine):
        return -NEVER
    # XLA spreads a program over the CPU's threads, so together they are one stream.
    stream = outline.by_kind(work.span[mine], lambda kind: kind.on_device and kind.track)
    start, end = work.start[mine], work.end[mine]
    own: Mask = stream == np.bincount(stream, end - start + 1).argmax()
    # If it waited for the step's own kernel on another stream, such as a receive, that goes first.
    # Copies are no evidence, since they run beside older work.
    is_kernel = outline.mask(lambda kind: kind.role == roles.KERNEL)[work.span[mine]]
    while True:
        began = start[own].min()
        if not (awaited := is_kernel & (start < began) & (abs(began - end) < _NEXT_NS)).any():
            break
        own = stream == stream[awaited][start[awaited].argmin()]
    first = mine[own][start[own].argmin()]
    waited = work.start[first] - work.issued_at[first]
    # A program's first run is slow to start, and the compile before it belongs to the step.
    compiles = outline.start[outline.select(lambda kind: kind.name in COMPILES)]
    is_first_run = ((steps.markers[0].start <= compiles) & (compiles < work.start[first])).any()
    return int(work.start[first]) if waited > _QUEUED_NS and not is_first_run else -NEVER


def _still_queued(
    outline: Outline, work: Work, since: Column, until: Column, work_end: Column
) -> Mask:
    count = len(since)
    last_work = work.end.max(initial=-NEVER)
    with_work = np.flatnonzero(work_end > -NEVER)
    after_the_last = np.arange(count) > (with_work[-1] if len(with_work) else count)
    launches = outline.select(lambda kind: kind.launches_kernels)
    launched_at = outline.start[launches]
    step = position_at(since, until, launched_at) + 1
    answered_until = work.issued_at[work.launch != NONE]
    # Launches may have no kernels for other reasons, but then the device is not behind.
    unanswered = (launched_at < last_work) & (len(answered_until) > 0)
    unanswered &= launched_at > answered_until.max(initial=-NEVER)
    waiting = np.bincount(step[unanswered], minlength=count + 1)[1:]
    made = np.bincount(step, minlength=count + 1)[1:]
    queued: Mask = (after_the_last & (until < last_work)) | (waiting > _NEGLIGIBLE * made)
    return queued
