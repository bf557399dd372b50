"""What each piece of work waited for: its own stream, another stream, or its launch."""

from dataclasses import dataclass

import numpy as np

from traceq.formats.events import Column, Mask
from traceq.work.nesting import NONE, look_up, pick

# Work that is ready starts within this time, so a longer gap needs an explanation.
LATENCY_NS = 15_000
# Times in whole microseconds can make work seem to end just after what waited for it began.
_ROUNDING_NS = 1000
_LONG_AGO = -(1 << 62)
# The lanes of XLA's ops and of collectives on the CPU are threads, not streams.
XLA_THREADS, COLLECTIVE_THREADS = -1, -2


@dataclass
class WorkPieces:
    """In order of their starts."""

    id: Column
    device: Column
    stream: Column
    start: Column
    end: Column
    step_id: Column
    # The launch's `slice` id or NONE, its thread, its start, and when it had handed the work over.
    launch: Column
    thread: Column
    launched: Column
    issued: Column

    def lanes(self) -> dict[tuple[int, int], Column]:
        """The pieces of each stream. XLA's threads on the CPU share their work, so they are one."""
        stream = np.where(self.device == XLA_THREADS, 0, self.stream)
        order = np.lexsort((stream, self.device))
        changes = (np.diff(self.device[order]) != 0) | (np.diff(stream[order]) != 0)
        lanes = np.split(order, np.flatnonzero(changes) + 1) if len(order) else []
        return {(int(self.device[lane[0]]), int(stream[lane[0]])): lane for lane in lanes}

    def last_to_end(self, among: Column, by: Column, launched_by: Column | None = None) -> Column:
        """For each time, the piece of one lane that ends last by then and was launched by then."""
        among = among[np.argsort(self.end[among], kind="stable")]
        position = np.searchsorted(self.end[among], by + _ROUNDING_NS, "right") - 1
        if launched_by is not None:
            # Of the pieces that end later, the earliest launch rises with the position.
            launched = np.minimum.accumulate(self.launched[among][::-1])[::-1]
            position = np.minimum(position, np.searchsorted(launched, launched_by, "right") - 1)
        return pick(among, position)

    def later_of(self, one: Column, other: Column) -> Column:
        return np.where(
            pick(self.end, other, _LONG_AGO) > pick(self.end, one, _LONG_AGO), other, one
        )


@dataclass
class EventWaits:
    """Recorded waits of one stream for an event of another, by the times of the two host calls."""

    device: Column
    stream: Column
    waited_at: Column
    on_stream: Column
    recorded_at: Column


@dataclass
class WorkLinks:
    # The work that each piece waited for. Where that is NONE, it waited for the host until `ready`.
    after: Column
    ready: Column
    inferred: Mask


def link_work(work: WorkPieces, waits: EventWaits) -> WorkLinks:
    lanes = work.lanes()
    after: Column = np.full(len(work.id), NONE)
    for (device, _), lane in lanes.items():
        if device == XLA_THREADS:
            found = work.last_to_end(lane, work.start[lane] - _ROUNDING_NS)
            after[lane] = np.where(found < lane, found, NONE)
        else:
            after[lane[1:]] = lane[:-1]
    after = work.later_of(after, _awaited(work, lanes, waits))
    free_at = pick(work.end, after, _LONG_AGO)
    has_launch = work.launch != NONE
    # Work may start while a long launch, such as a graph's, is still under way.
    ready = np.where(work.issued <= work.start, work.issued, work.start)
    ready[(work.issued > work.start) & (work.start - free_at < LATENCY_NS)] = _LONG_AGO
    in_same_run = (work.device == XLA_THREADS) & (pick(work.launch, after, -2) == work.launch)
    ready[~has_launch | in_same_run] = _LONG_AGO

    # A blocking copy's call lasts until the copy is done, so it may have been ready much earlier.
    is_in_call = has_launch & (work.issued > work.start)
    earliest = np.maximum(free_at, np.where(is_in_call, np.minimum(ready, work.launched), ready))
    late = np.flatnonzero(work.start - earliest > LATENCY_NS)
    late = late[work.device[late] >= 0]
    launched_by = np.where(has_launch, work.launched, work.start)[late]
    other = np.full(len(late), NONE)
    for (device, _), lane in lanes.items():
        here = (work.device[late] == device) & (device >= 0)
        found = work.last_to_end(lane, work.start[late[here]], launched_by[here])
        other[here] = work.later_of(other[here], np.where(found < late[here], found, NONE))
    inferred = (work.device == XLA_THREADS) & (after != NONE)
    other_end = pick(work.end, other, _LONG_AGO)
    explains = other_end > earliest[late]
    explains &= ~is_in_call[late] | (work.start[late] - other_end < LATENCY_NS)
    ready[late[explains]] = _LONG_AGO
    after[late[explains]], inferred[late[explains]] = other[explains], True
    free_at = pick(work.end, after, _LONG_AGO)

    # Work of unknown launch that follows a long gap is taken to have been launched just then.
    unknown = ~has_launch & (work.start - free_at > 4 * LATENCY_NS)
    ready[unknown] = work.start[unknown]
    for_host = ready > free_at
    return WorkLinks(np.where(for_host, NONE, after), ready, np.where(for_host, unknown, inferred))


def _awaited(work: WorkPieces, lanes: dict[tuple[int, int], Column], waits: EventWaits) -> Column:
    """A wait holds up the next work of its stream, until the work before the event has ended."""
    waiter, awaited = np.full(len(waits.device), NONE), np.full(len(waits.device), NONE)
    for (device, stream), lane in lanes.items():
        launched = np.maximum.accumulate(work.launched[lane])
        here = (waits.device == device) & (waits.stream == stream)
        waiter[here] = pick(lane, np.searchsorted(launched, waits.waited_at[here]))
        here = (waits.device == device) & (waits.on_stream == stream)
        awaited[here] = pick(lane, np.searchsorted(launched, waits.recorded_at[here], "right") - 1)
    known = np.flatnonzero((waiter != NONE) & (awaited != NONE) & (awaited < waiter))
    latest_first = known[np.argsort(-work.end[awaited[known]], kind="stable")]
    return pick(awaited[latest_first], look_up(waiter[latest_first], np.arange(len(work.id))))
