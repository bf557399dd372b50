"""Joins the ranks' graphs at their collectives, on one clock, and walks the job's path."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from traceq.base.table import Table
from traceq.engine.client import Engine
from traceq.path.graph import Graph
from traceq.path.walk import Member, Place, Segment, walk
from traceq.query.tables.context import Rows

MATCHES = "SELECT trace, id, match_id, came_last FROM ml_job_collective"
CLOCKS = "SELECT cycle, member, offset_ns FROM ml_job_clock"


@dataclass
class Job:
    """The traces of one profiling cycle of one run."""

    cycle: int
    traces: list[str] = field(default_factory=list)
    ranks: list[int | None] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)
    last_to_arrive: dict[Place, Place] = field(default_factory=dict)

    def walk(self) -> Iterator[Segment]:
        return walk(self.members, self.last_to_arrive)


def segments(gathered: Table, engine: Engine) -> Rows:
    for job in read_jobs(gathered, engine):
        for segment in job.walk():
            member, label = segment.member, segment.label
            where = job.cycle, segment.window.step, job.ranks[member], job.traces[member]
            when = segment.start, segment.end - segment.start
            yield *where, label.kind, label.name, *when, segment.inferred, label.line


def read_jobs(gathered: Table, engine: Engine | None) -> list[Job]:
    """`gathered` has the rows of `ml_rank_path`, and the engine has matched their collectives.

    One trace has nothing to match, and needs no engine.
    """
    matches, clocks = (engine.query(sql).rows if engine else [] for sql in (MATCHES, CLOCKS))
    offsets = {(cycle, member): offset for cycle, member, offset in clocks}
    parts: dict[tuple[int, str, int | None, str | None], list[bytes]] = defaultdict(list)
    position = gathered.columns.index("graph")
    for row in Table(gathered.columns, [row for row in gathered.rows if row[position]]).records():
        parts[row["cycle"], row["trace"], row["rank"], row.get("step_ids")].append(row["graph"])
    matched = {trace for trace, *_ in matches}
    jobs: dict[tuple[int, int], Job] = {}
    seen: Counter[tuple[int, object]] = Counter()
    for (cycle, trace, rank, step_ids), data in parts.items():
        # A second trace of one rank is another run. So is one with no rank and no collective.
        member = cycle, trace if rank is None and trace in matched else rank
        seen[member] += 1
        run = -seen[member] if member[1] is None else seen[member]
        graph, job = Graph.from_bytes(b"".join(data)), jobs.setdefault((cycle, run), Job(cycle))
        if step_ids is not None:
            chosen = {None, *map(int, filter(None, step_ids.split(",")))}
            graph.header.windows = [each for each in graph.header.windows if each.step_id in chosen]
        shift = graph.header.origin - offsets.get((cycle, trace if rank is None else rank), 0)
        job.traces.append(trace)
        job.ranks.append(rank)
        job.members.append(Member(graph, shift))
    for job in jobs.values():
        # Times stay those of the first rank's own SQL.
        job.members = [Member(graph, shift - job.members[0].shift) for graph, shift in job.members]
    _join(list(jobs.values()), matches)
    return sorted(jobs.values(), key=lambda job: job.cycle)


def _join(jobs: list[Job], matches: list[tuple[Any, ...]]) -> None:
    places = {trace: (job, member) for job in jobs for member, trace in enumerate(job.traces)}
    last: dict[tuple[int, int], Place] = {}
    for trace, slice_id, match, came_last in sorted(matches, key=lambda row: not row[3]):
        job, member = places[trace]
        pieces = job.members[member].graph.header.collectives.get(slice_id, [])
        if came_last and pieces:
            last[id(job), match] = member, pieces[0]
        elif place := last.get((id(job), match)):
            job.last_to_arrive |= {(member, piece): place for piece in pieces}
