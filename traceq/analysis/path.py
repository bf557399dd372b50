"""The critical path: walks back from the end of each step, through the waits that won."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from traceq.base.coded import Coded, combined
from traceq.formats.events import Column, Mask
from traceq.model.graph import NOWHERE, ON_MAIN
from traceq.model.job import Job, JobStep
from traceq.model.labels import QUEUED, Label
from traceq.work.nesting import NONE, ranges


class Path(NamedTuple):
    """In time order. Each piece waits from `ready` to `start`, and the next is ready at `end`."""

    piece: Column
    # Its position in the steps that were walked.
    step: Column
    member: Column
    ready: Column
    start: Column
    end: Column
    # Whether only the timing shows that it waited for the piece before it.
    inferred: Mask


class Segments(NamedTuple):
    """The path as people read it: waits have rows of their own, and like stretches are joined."""

    piece: Column
    step: Column
    member: Column
    start: Column
    end: Column
    inferred: Mask
    label: Coded[Label]


def walk(
    job: Job, steps: list[JobStep], end: Column, length: Column, gap: Column, lag: Column
) -> tuple[Path, Column]:
    """Also returns, for each step, the member on which the walk reached its beginning."""
    graph, edges, count = job.graph, job.graph.edges, len(end)
    ready = np.where(graph.follows, np.roll(end, 1) + gap, -(1 << 62))
    by_edge, in_lane = end[edges.before] + lag, ready.copy()
    np.maximum.at(ready, edges.after, by_edge)
    # In a tie the lane wins, or else the last edge.
    won = np.flatnonzero((by_edge == ready[edges.after]) & (by_edge > in_lane[edges.after]))
    parent = np.where(graph.follows, np.arange(count) - 1, NONE)
    parent[edges.after[won]] = edges.before[won]
    inferred = np.zeros(count, np.bool_)
    inferred[edges.after[won]] = edges.inferred[won]
    # The walk jumps along a lane to where something else held it up.
    hops = np.flatnonzero(parent != np.arange(count) - 1)
    hops = np.append(0, hops)

    rows: list[tuple[int, int, int]] = []
    begins, landed = [], []
    floors, _ = step_bounds(steps, end)
    for at, (step, floor) in enumerate(zip(steps, floors.tolist(), strict=True)):
        ends = np.fromiter(step.ends.values(), np.int64)
        starts = dict(zip(step.ends, np.maximum(end[ends - 1], floor).tolist(), strict=True))
        piece, elsewhere = ends.item(end[ends].argmax()), min(starts.values())
        stretches, seen, member = [], set(), job.member.item(piece)
        while piece != NONE and piece not in seen:
            seen.add(piece)
            # A meeting is no rank's. The walk is on the rank that it finds behind it.
            if graph.place.item(piece) != NOWHERE:
                member = job.member.item(piece)
            limit, first = (
                starts.get(member, elsewhere),
                hops.item(hops.searchsorted(piece, "right") - 1),
            )
            if end.item(first) <= limit:
                first += int(end[first : piece + 1].searchsorted(limit, "right"))
                stretches.append((at, first, piece + 1))
                break
            stretches.append((at, first, piece + 1))
            is_done = (
                graph.place.item(first) != NOWHERE and end.item(first) - length.item(first) <= limit
            )
            piece = NONE if is_done else parent.item(first)
        rows += reversed(stretches)
        begins.append(starts.get(member, elsewhere))
        landed.append(member if member in starts else min(starts, key=starts.__getitem__))
    of_row, since, until = np.array(rows, np.int64).reshape(-1, 3).T
    pieces, of_step = ranges(since, until), np.repeat(of_row, until - since)
    timed = _timed(end[pieces], length[pieces], of_step, np.array(begins, np.int64))
    members = job.member[pieces].astype(np.int64)
    # The time on the wire is shown on the rank that came last.
    meets = np.flatnonzero(pieces >= count - job.matches.count)
    members[meets] = members[meets + 1] = job.member[parent[pieces[meets]]]
    return Path(pieces, of_step, members, *timed, inferred[pieces]), np.array(landed, np.int64)


def step_bounds(steps: list[JobStep], end: Column) -> tuple[Column, Column]:
    """When the step before each one ended on its last rank, and when each did itself."""
    sizes = np.array([len(step.ends) for step in steps], np.int64)
    pieces = np.fromiter(chain.from_iterable(step.ends.values() for step in steps), np.int64)
    ended = np.maximum.reduceat(end[pieces], np.cumsum(sizes) - sizes)
    before, run = np.roll(ended, 1), [step.run for step in steps]
    # Ranks that share no clock may seem to end a step before the one before it.
    follows = (np.diff(run, prepend=NONE) == 0) & (before <= ended)
    return np.where(follows, before, -(1 << 62)), ended


def _timed(
    end: Column, length: Column, step: Column, begins: Column
) -> tuple[Column, Column, Column]:
    """Rounded times and clocks that are a little out can make a piece overlap the next."""
    parts = np.split(end, np.flatnonzero(np.diff(step)) + 1)
    until = np.concatenate([np.minimum.accumulate(part[::-1])[::-1] for part in parts])
    until = np.maximum(until, begins[step])
    ready = np.where(np.diff(step, prepend=NONE) != 0, begins[step], np.roll(until, 1))
    return ready, (end - length).clip(ready, until), until


def segments(job: Job, path: Path) -> Segments:
    times = np.column_stack([path.ready, path.start, path.start, path.end]).reshape(-1, 2)
    at = np.flatnonzero(times[:, 1] > times[:, 0])
    (start, end), of_path, is_wait = times[at].T, at // 2, at % 2 == 0
    piece, step, member = path.piece[of_path], path.step[of_path], path.member[of_path]
    label = combined(_as_shown, job.graph.label.only(piece), is_wait).distinct()
    # A link belongs to the first segment after it, though pieces of no length may lie between.
    inferred = np.diff(np.cumsum(path.inferred)[of_path], prepend=0) > 0
    on_host = job.graph.place[piece] >= ON_MAIN
    is_alike = on_host & np.roll(on_host, 1) & ~inferred
    for column in (label.codes, step, member):
        is_alike &= np.diff(column, prepend=NONE) == 0
    first = np.flatnonzero(~is_alike)
    last = np.append(first[1:], len(at))[: len(first)] - 1
    piece = np.where(is_wait, NONE, piece)
    times_of_rows = start[first], end[last]
    who = piece[first], step[first], member[first]
    return Segments(*who, *times_of_rows, inferred[first], label.only(first))


def _as_shown(label: Label, is_wait: bool) -> Label:
    return Label(QUEUED, QUEUED, label.name) if is_wait else label._replace(within=None)
