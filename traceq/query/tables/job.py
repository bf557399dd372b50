"""The tables about a whole job, for use after `@then`."""

from collections.abc import Iterator

import numpy as np

from traceq.analysis.causes import straggler
from traceq.analysis.path import segments
from traceq.analysis.replay import Replay
from traceq.base.coded import Coded
from traceq.engine.inserts import Columns, Row, Rows
from traceq.query.tables.context import fields
from traceq.work.nesting import NONE


def matches(replay: Replay) -> Rows:
    matched = replay.job.matches
    at = np.flatnonzero(matched.is_awaited & (matched.parts.leads > 0))
    trace = Coded(matched.member[at], [rank.path for rank in replay.job.ranks])
    return Columns((trace, matched.parts.collective[at], matched.match[at]))


def clocks(replay: Replay) -> Iterator[Row]:
    job, (offset, collectives) = replay.job, replay.job.matches.clocks
    messages = job.matches.messages()
    linked = {*np.flatnonzero(collectives), *messages.sender, *messages.receiver}
    for at in sorted(linked):
        who = int(job.cycle[at]), job.name_of(at), job.ranks[at].number
        yield *who, int(offset[at]), int(collectives[at])


def path(replay: Replay) -> Rows:
    job, found = replay.job, segments(replay.job, Replay(replay.job).recorded.path)
    step = Coded(found.step, [each.number for each in job.steps])
    rank, trace = fields(Coded(found.member, job.ranks), "number", "path")
    kind, name, line, cause = fields(found.label, "kind", "name", "line", "blamed")
    when = found.start, found.end - found.start, found.inferred
    return Columns((job.cycle[found.member], step, rank, trace, kind, name, *when, line, cause))


def ranks(replay: Replay) -> Iterator[Row]:
    job, recorded, stage = replay.job, replay.recorded, replay.job.places.stage
    found, lengths = straggler.find(recorded)
    share = 1 - replay.run(lengths).total / max(recorded.total, 1) if found else 0
    slow = {each.member: each.reason for each in reversed(found)}
    peers = {member: len(group) - 1 for group in job.places.peers for member in group.tolist()}
    # As in `explain`, a rank whose evening out would lengthen the step is not named.
    may_cost_more = replay.lacks_ranks and share >= 0
    for at, rank in enumerate(job.ranks):
        place = None if stage[at] == NONE else int(stage[at]), peers.get(at, 0)
        as_straggler = share * (at in slow), slow.get(at), at in slow and may_cost_more
        yield int(job.cycle[at]), rank.number, rank.path, *place, *as_straggler
