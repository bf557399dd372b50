"""Joins the ranks' graphs at their collectives, on one clock. One trace is a job too."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from traceq.base.coded import Coded, distinct_rows, occurrences, ranked
from traceq.formats.events import Column, Mask
from traceq.model import graph as kinds
from traceq.model.collectives import SEND, Parts
from traceq.model.graph import Edges, Graph, Periods, Small
from traceq.model.labels import COMMUNICATION, Label
from traceq.model.matching import Matches, match_parts
from traceq.model.places import Places, find_places
from traceq.model.rank import Rank
from traceq.vocabulary.serving import Batch
from traceq.work.nesting import NONE, pick, ranges

# Ranks that seem to be further apart than this share no clock.
_FURTHEST_NS = 3600 * 10**9


class JobStep(NamedTuple):
    run: int
    # None stands for all of a recording that has no whole steps.
    number: int | None
    # For each member that has it whole, the piece that ends it. The piece before begins it.
    ends: dict[int, int]
    batch: Batch | None = None

    @property
    def phase(self) -> str | None:
        return self.batch and self.batch.phase


@dataclass
class Job:
    """A member is a position in `ranks`. A run is one profiling cycle of one launch of the job."""

    ranks: Sequence[Rank]
    cycle: Column
    run: Column
    # Added to a member's times, it gives the job's.
    shift: Column
    matches: Matches
    # For each part of those, the piece in which it waits for the others.
    body: Column
    places: Places
    steps: list[JobStep]
    # The members' pieces, and then a piece of no length for each match: its last arrival.
    # Times are those of each run's first member, and a piece's step is its position in `steps`.
    graph: Graph
    # Each piece's member.
    member: Small
    # Where each member's pieces begin, and where the last one's end.
    first_piece: Column
    # For each piece, the time before which it starts in no replay.
    earliest: Column
    # How much of each piece lies before the first step. No change shortens that.
    settled: Column
    # How many pieces each one stands for. It is more than 1 only in a rank that was reduced.
    calls: Small

    @property
    def is_reduced(self) -> bool:
        return any(rank.calls is not None for rank in self.ranks)

    @property
    def has_loose_messages(self) -> bool:
        """Whether most sends and receives found no partner, although every rank is here."""
        matched = (self.matches.parts.mode >= SEND) & (self.matches.match != NONE)
        ranks = max(rank.world_size or 2 for rank in self.ranks)
        messages = sum(rank.traits.messages for rank in self.ranks)
        return bool(np.bincount(self.run).min() >= ranks and 2 * matched.sum() < messages)

    def where(self, test: Callable[[Label], object]) -> Mask:
        """The pieces whose label passes a test."""
        return self.graph.label.where(test)

    def name_of(self, member: int) -> int | str:
        return self.ranks[member].name


def join(ranks: Sequence[Rank], cycles: Sequence[int] | None = None) -> Job:
    cycle = np.array(cycles or [0] * len(ranks), np.int64)
    run = _runs(ranks, cycle.tolist())
    leader = np.unique(run, return_index=True)[1][run]
    origin = np.array([rank.origin for rank in ranks], np.int64)
    origin -= origin[leader]
    parts = Parts(*map(np.concatenate, zip(*(rank.parts for rank in ranks), strict=True)))
    of_part = np.repeat(np.arange(len(ranks)), [len(rank.body) for rank in ranks])
    matches = match_parts(parts._replace(start=parts.start + origin[of_part]), of_part, run)
    shift = origin - matches.clocks.offset + matches.clocks.offset[leader]
    shift[abs(shift) > _FURTHEST_NS] = 0

    sizes = [len(rank.graph.start) for rank in ranks]
    first = np.cumsum(sizes) - sizes
    member = np.repeat(np.arange(len(ranks), dtype=np.int32), sizes)
    steps, step = _steps(ranks, run, first, shift)
    joined = _side_by_side(ranks, first, shift[member], step, matches.count)
    began = np.array([_first_step_began(rank) for rank in ranks]) + shift
    earliest = np.minimum(joined.start, np.append(began[member], joined.start[len(member) :]))
    is_root = ~joined.follows
    is_root[joined.edges.after] = False
    earliest[is_root] = joined.start[is_root]

    arrival, body = (
        np.concatenate([getattr(rank, name) for rank in ranks]) + first[of_part]
        for name in ("arrival", "body")
    )
    member = np.append(member, _meet(joined, earliest, matches, arrival, body))
    settled = (began[member] - joined.start).clip(0, joined.end - joined.start)
    calls = np.ones(len(member), np.int32)
    for rank, at in zip(ranks, first.tolist(), strict=True):
        if rank.calls is not None:
            calls[at : at + len(rank.calls)] = rank.calls
    who = list(zip(run.tolist(), (rank.name for rank in ranks), strict=True))
    return Job(
        ranks=ranks,
        cycle=cycle,
        run=run,
        shift=shift,
        matches=matches,
        body=body,
        places=find_places(matches, joined.step[arrival].astype(np.int64), who),
        steps=steps,
        graph=joined,
        member=member,
        first_piece=np.append(first, sum(sizes)),
        earliest=earliest,
        settled=settled,
        calls=calls,
    )


def _runs(ranks: Sequence[Rank], cycles: list[int]) -> Column:
    """A second trace of one rank is another run. So is one with no rank and no collective."""
    seen: Counter[object] = Counter()
    keys: list[object] = []
    for rank, cycle in zip(ranks, cycles, strict=True):
        who = cycle, rank.name
        seen[who] += 1
        is_alone = rank.number is None and not len(rank.body)
        keys.append(len(keys) if is_alone else (cycle, seen[who]))
    return Coded.of(keys).codes


def _first_step_began(rank: Rank) -> int:
    measured = rank.periods.piece[rank.periods.is_measured]
    return int(rank.graph.end[measured[0] - 1 if len(measured) else -1])


def _steps(
    ranks: Sequence[Rank], run: Column, first: Column, shift: Column
) -> tuple[list[JobStep], Small]:
    """The steps in order, and the step of each piece. A step's number may recur."""
    member = np.repeat(np.arange(len(ranks)), [len(rank.periods.piece) for rank in ranks])
    periods = Periods(*map(np.concatenate, zip(*(rank.periods for rank in ranks), strict=True)))
    ended = np.concatenate([rank.graph.end[rank.periods.piece] for rank in ranks]) + shift[member]
    is_step, number = periods.step != NONE, ranked(periods.number)[0]
    # Periods are one step if they are the same recurrence of one number in one run.
    _, numbered = distinct_rows(member, number, is_step)
    _, same = distinct_rows(run[member], number, is_step, occurrences(numbered) * is_step)
    has_steps = np.isin(run[member], run[member[is_step & periods.is_measured]])
    rows = np.flatnonzero(periods.is_measured & (is_step | ~has_steps))
    rows = rows[np.argsort(same[rows], kind="stable")]
    groups = np.split(rows, np.flatnonzero(np.diff(same[rows])) + 1) if len(rows) else []
    groups.sort(key=lambda own: (run[member[own[0]]], ended[own].max(), own[0]))

    steps, position = [], np.full(len(member), NONE, np.int32)
    for at, own in enumerate(groups):
        members, position[own] = member[own].tolist(), at
        ends = dict(zip(members, (first[members] + periods.piece[own]).tolist(), strict=True))
        step = JobStep(int(run[members[0]]), None, ends)
        if is_step[own[0]]:
            where = zip(members, periods.step[own].tolist(), strict=True)
            batches = (ranks[each].steps.batch[nth] for each, nth in where)
            batch = next((each for each in batches if each and each.phase), None)
            step = step._replace(number=int(periods.number[own[0]]), batch=batch)
        steps.append(step)
    by_rank = np.split(position, np.flatnonzero(np.diff(member)) + 1)
    return steps, np.concatenate(list(map(_step_of_pieces, ranks, by_rank)))


def _step_of_pieces(rank: Rank, of_period: Small) -> Small:
    """A recording without whole steps is one step, which has all its pieces."""
    is_whole = rank.periods.is_measured & (rank.periods.step != NONE)
    otherwise = of_period[rank.periods.is_measured & ~is_whole].max(initial=NONE)
    of_step = np.full(len(rank.steps.start) + 1, otherwise, np.int32)
    of_step[rank.periods.step[is_whole]] = of_period[is_whole]
    return of_step[rank.graph.step]


def _side_by_side(
    ranks: Sequence[Rank], first: Column, shift: Column, step: Small, meetings: int
) -> Graph:
    graphs = [rank.graph for rank in ranks]

    def column(name: str, of_meetings: int = 0) -> Any:
        parts = [getattr(each, name) for each in graphs]
        return np.concatenate([*parts, np.full(meetings, of_meetings, parts[0].dtype)])

    start, end = column("start"), column("end")
    start[: len(shift)] += shift
    end[: len(shift)] += shift
    of_meetings = Coded(np.zeros(meetings, np.int64), [Label(COMMUNICATION, COMMUNICATION, "")])
    edges = (
        each.edges._replace(before=each.edges.before + by, after=each.edges.after + by)
        for each, by in zip(graphs, first.tolist(), strict=True)
    )
    return Graph(
        start,
        end,
        column("follows"),
        column("gap"),
        column("place", kinds.NOWHERE),
        Coded.joined([*(each.label for each in graphs), of_meetings]),
        np.append(step, np.full(meetings, NONE, np.int32)),
        column("round"),
        Edges.joined(*edges),
    )


def _meet(graph: Graph, earliest: Column, matches: Matches, arrival: Column, body: Column) -> Small:
    """Makes each collective begin when its last member has come. Returns those members."""
    first = len(graph.start) - matches.count
    comes = np.flatnonzero(matches.is_awaited)
    comes = comes[np.argsort(graph.start[arrival[comes]], kind="stable")]
    piece, meeting = arrival[comes], first + matches.match[comes]
    graph.start[meeting] = graph.end[meeting] = graph.start[piece]
    graph.label.codes[meeting] = graph.label.codes[piece]
    earliest[first:] = -matches.least(-earliest[arrival])
    last = np.zeros(matches.count, np.int32)
    last[matches.match[comes]] = matches.member[comes]

    # The meeting waits for all that any member's arrival waits for.
    edges = graph.edges.only(np.flatnonzero(np.isin(graph.edges.after, piece)))
    edges = edges.only(np.argsort(edges.after, kind="stable"))
    since, until = np.searchsorted(edges.after, piece), np.searchsorted(edges.after, piece, "right")
    copies = edges.only(ranges(since, until))
    copies = copies._replace(after=np.repeat(meeting, until - since).astype(np.int32))
    follows = graph.follows[piece]
    in_lane = Edges.of(piece[follows] - 1, meeting[follows], kinds.MEETING, False)
    in_lane = in_lane._replace(lag=graph.gap[piece[follows]])

    waits = np.flatnonzero(matches.match != NONE)
    body, match = body[waits], matches.match[waits]
    met = graph.start[first + match]
    # A message whose end was not recorded is over when both have come, or when its span closes.
    unseen = (graph.place[body] == kinds.ON_COLLECTIVE_THREAD) & (graph.start == graph.end)[body]
    closed = graph.start[body] + matches.parts.dur[waits]
    at = body[unseen]
    graph.start[at] = graph.end[at] = np.maximum(graph.end[at], np.minimum(met, closed)[unseen])
    # Clocks are a little out, so some of the shortest member's time always stays on the wire.
    wire = pick(matches.least(matches.parts.dur), match) // 2 * ~np.isin(match, match[unseen])
    np.maximum.at(graph.start, body, np.minimum(met, graph.end[body] - wire))
    kind = np.where(matches.parts.mode[waits] >= SEND, kinds.MESSAGE, kinds.MEETING)
    onwards = Edges.of(first + match, body, kind, False)
    onwards = onwards._replace(lag=(graph.start[body] - met).clip(max=0))
    graph.edges = Edges.joined(graph.edges, copies, in_lane, onwards)
    return last
