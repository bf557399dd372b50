"""Walks back from the end of each step, through what each piece waited for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from traceq.path.graph import COMMUNICATION, QUEUED, Graph, Label, Window
from traceq.work.nesting import NONE

# A piece of one of the ranks.
Place = tuple[int, int]


class Segment(msgspec.Struct, gc=False):
    window: Window
    # The rank's position in the list that was walked.
    member: int
    # On the job's clock.
    start: int
    end: int
    label: Label
    work: int
    # Whether the link from this to the segment before it was inferred.
    inferred: bool


class Member(NamedTuple):
    graph: Graph
    # Added to the rank's times, it gives the job's.
    shift: int = 0


def walk(
    members: Sequence[Member], last_to_arrive: Mapping[Place, Place] | None = None
) -> Iterator[Segment]:
    """The segments of every step in time order. They fill the steps' windows exactly."""
    previous_end = None
    for windows in _steps(members):
        ends = {member: window.end + members[member].shift for member, window in windows.items()}
        last = max(ends, key=ends.__getitem__)
        # Ranks that share no clock may seem to end a step before the one before it.
        floor = previous_end if previous_end is not None and previous_end < ends[last] else None
        yield from reversed(_walk_step(members, windows, last, floor, last_to_arrive or {}))
        previous_end = ends[last]


def _steps(members: Sequence[Member]) -> list[dict[int, Window]]:
    """Each step's window on every rank that has it. A step's number may recur."""
    steps: dict[object, dict[int, Window]] = defaultdict(dict)
    for member, (graph, _) in enumerate(members):
        seen: Counter[int | None] = Counter()
        for window in graph.header.windows:
            seen[window.step] += 1
            steps[window.step, seen[window.step]][member] = window
    return sorted(
        steps.values(), key=lambda its: max(w.end + members[m].shift for m, w in its.items())
    )


def _walk_step(
    members: Sequence[Member],
    windows: dict[int, Window],
    member: int,
    floor: int | None,
    last_to_arrive: Mapping[Place, Place],
) -> list[Segment]:
    step = windows[member]
    starts = {other: window.start + members[other].shift for other, window in windows.items()}
    earliest = min(starts.values())
    # How far back the step reaches on each rank.
    limits = [starts.get(other, earliest) for other in range(len(members))]
    limits = limits if floor is None else [max(limit, floor) for limit in limits]
    piece, now, waiting = step.last, step.end + members[member].shift, "the end of the step"
    segments: list[Segment] = []
    visited: set[Place] = set()

    def add(since: int, label: Label, work: int = NONE, inferred: bool = False) -> None:
        nonlocal now
        since = since if since > limits[member] else limits[member]
        if since >= now:
            return
        later = segments[-1] if segments else None
        # Neighbouring stretches of the host that are the same in every way become one.
        is_alike = later and later.label == label and later.work == work and later.member == member
        if later and is_alike and not later.inferred:
            later.start, later.inferred = since, inferred
        else:
            segments.append(Segment(step, member, since, now, label, work, inferred))
        now = since
        visited.clear()

    # Rounded times can make pieces of no length wait for each other.
    while now > limits[member] and piece != NONE and (place := (member, piece)) not in visited:
        visited.add(place)
        graph, shift = members[member]
        start, end, number, after, inferred, work = graph.piece(piece)
        label, start = graph.header.labels[number], start + shift
        if end + shift < now:
            add(end + shift, Label(QUEUED, waiting))
        if label.kind == COMMUNICATION:
            other, its = last_to_arrive.get(place, place)
            graph, shift = members[other]
            arrival, _, _, *links = graph.piece(its)
            if other != member and arrival + shift > start:
                member, start, (after, inferred, work) = other, arrival + shift, links
        add(start, label, work, bool(inferred))
        piece, waiting = after, label.name
    add(earliest, Label(QUEUED, waiting))
    return segments
