"""Divides each device's time: by the work that runs, and otherwise by the critical path."""

from typing import NamedTuple

import numpy as np

from traceq.analysis.path import Segments, segments, walk
from traceq.base.coded import Coded, combined
from traceq.formats.events import Column, Mask
from traceq.model import labels
from traceq.model.graph import ON_DEVICE, ON_MAIN
from traceq.model.job import Job, JobStep
from traceq.model.labels import Label
from traceq.model.spans import covered, joined, merged, running_maximum
from traceq.model.steps import Steps
from traceq.model.work import COLLECTIVE_THREADS, POOL, Work
from traceq.work.nesting import NONE, Intervals, ranges

PARTS = "compute", "exposed_comm", "exposed_transfer", "input", "host", "idle"
OTHER_DEVICE = "other device"
# A device with less work than this, against the busiest, takes no real part in the step.
_LEAST_SHARE = 0.1


class Idle(NamedTuple):
    """The stretches in which a device runs nothing, cut where the path's label changes."""

    # The position of its gap.
    gap: Column
    start: Column
    end: Column
    label: Coded[Label]


def whole_path(job: Job) -> Segments:
    """One trace's path from end to end. Its steps are the periods that follow the first."""
    graph, ends = job.graph, job.ranks[0].periods.piece[1:].tolist()
    periods = [JobStep(0, None, {0: piece}) for piece in ends]
    path, _ = walk(job, periods, graph.end, graph.end - graph.start, graph.gap, graph.edges.lag)
    return segments(job, path)


def idle_within(job: Job, path: Segments, since: Column, until: Column) -> Idle:
    first = np.searchsorted(path.end, since, "right")
    last = np.maximum(np.searchsorted(path.start, until), first)
    at, gap = ranges(first, last), np.repeat(np.arange(len(since)), last - first)
    elsewhere = (path.piece[at] != NONE) & (job.graph.place[path.piece[at]] == ON_DEVICE)
    label = combined(_while_idle, path.label.only(at), elsewhere)
    start, end = np.maximum(path.start[at], since[gap]), np.minimum(path.end[at], until[gap])
    return Idle(gap, start, end, label)


def _while_idle(label: Label, is_elsewhere: bool) -> Label:
    return Label(labels.QUEUED, OTHER_DEVICE, label.name) if is_elsewhere else label


def part_of(label: Label) -> int:
    """The position in `PARTS` of time in which the device runs nothing."""
    if label.kind in labels.WORK_CLASSES:
        return labels.WORK_CLASSES.index(label.kind)
    if label.kind == labels.INPUT:
        return PARTS.index("input")
    is_idle = label.kind == labels.QUEUED or label.name.startswith(labels.PYTHON)
    return PARTS.index("idle" if is_idle else "host")


def breakdown(job: Job, path: Segments, work: Work, steps: Steps) -> Column:
    """A row for each of `PARTS`, and a column for each step. Devices count equally."""
    at, busy = work.busy()
    kind = np.where(work.is_callback[at], NONE, work.kind[at])
    # On the CPU, the path alone says whether a collective is waited for.
    counts = (kind != NONE) & (busy.thread != COLLECTIVE_THREADS)
    counts &= (busy.thread != POOL) | (kind == 0)
    graph = job.graph
    ops = graph.label.where(lambda label: label.kind == labels.COMPUTE) & (graph.place >= ON_MAIN)
    on_cpu = Intervals(np.full(ops.sum(), POOL), graph.start[ops], graph.end[ops])
    busy, kind = joined(busy.only(counts), on_cpu), np.append(kind[counts], on_cpu.thread * 0)
    devices = _working(busy) or [POOL]
    parts = np.zeros((len(PARTS), len(steps.start)), np.int64)
    for device in devices:
        here = (busy.thread == device) | (busy.thread == POOL)
        so_far = [covered(busy.only(here & (kind <= n)), steps.start, steps.end) for n in range(3)]
        parts[:3] += np.diff(so_far, axis=0, prepend=0)
        _, start, end = merged(busy.only(here).on_one_thread())
        idle = idle_within(job, path, np.append(-(1 << 62), end), np.append(start, 1 << 62))
        step = steps.window_at(idle.start)
        inside = step != NONE
        where = idle.label.numbers(part_of)[inside], step[inside]
        np.add.at(parts, where, (idle.end - idle.start)[inside])
    parts //= len(devices)
    parts[-1] = steps.end - steps.start - parts[:-1].sum(axis=0)
    return parts


def _working(busy: Intervals) -> list[int]:
    device = busy.thread[busy.thread >= 0]
    total = np.bincount(
        np.unique(device, return_inverse=True)[1], (busy.end - busy.start)[busy.thread >= 0]
    )
    found: list[int] = np.unique(device)[total >= _LEAST_SHARE * total.max(initial=0)].tolist()
    return found


def gaps(work: Work) -> tuple[Intervals, Column]:
    """Between each device's first start and its last end, with the work that ends each gap."""
    at, busy = work.busy()
    order = np.flatnonzero(busy.thread >= 0)
    order = order[np.lexsort((at[order], busy.start[order], busy.thread[order]))]
    device, start, end = busy.only(order)
    reached = running_maximum(end, device)
    after = np.flatnonzero((np.diff(device) == 0) & (start[1:] > reached[:-1])) + 1
    return Intervals(device[after], reached[after - 1], start[after]), at[order[after]]


def gaps_before(work: Work, steps: Steps) -> Column:
    """How long nothing ran before each step's first work, apart from a wait for requests."""
    at = np.flatnonzero((work.step != NONE) & (work.device != COLLECTIVE_THREADS))
    first, last = np.full(len(steps.start), 1 << 62), np.full(len(steps.start), -(1 << 62))
    np.minimum.at(first, work.step[at], work.start[at])
    np.maximum.at(last, work.step[at], work.end[at])
    follows = (steps.start == np.roll(steps.end, 1)) & (np.roll(first, 1) < 1 << 62)
    idle_since = np.where(follows, np.roll(np.maximum.accumulate(last), 1), steps.start)
    return np.where(first < 1 << 62, (first - idle_since).clip(0), NONE)


def kinds_running(work: Work) -> tuple[Intervals, Mask]:
    """Each device's time from one start or end to the next, with a row for each kind of work."""
    at, busy = work.busy()
    at, busy = at[busy.thread >= 0], busy.only(busy.thread >= 0)
    device, time = np.tile(busy.thread, 2), np.append(busy.start, busy.end)
    order = np.lexsort((time, device))
    change = np.repeat([1, -1], len(at)) * (np.tile(work.kind[at], 2) == np.arange(3)[:, None])
    device, time = device[order], time[order]
    is_last = np.append((np.diff(device) != 0) | (np.diff(time) != 0), True)[: len(order)]
    running = np.cumsum(change[:, order], axis=1)[:, is_last] > 0
    device, time = device[is_last], time[is_last]
    is_final = np.append(np.diff(device) != 0, True)[: len(time)]
    return Intervals(device, time, np.where(is_final, time, np.roll(time, -1))), running
