"""Makes each device's `Usage` from the events that a profiler records for its allocator."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from traceq.base.coded import Coded
from traceq.formats import categories
from traceq.formats.events import Column
from traceq.formats.hints import ABSENT
from traceq.model.memory import Lives, Origin, Usage
from traceq.model.spans import Spans
from traceq.producers.events import Events
from traceq.work.nesting import NONE, innermost

# Names what asked for memory, given the name of each span around it and whether that is an op,
# from the innermost outwards.
Owner = Callable[[Sequence[tuple[str, bool]]], str]


class MemoryEvent(NamedTuple):
    device: str
    # Negative for a free. None where only the total is recorded, as for a TPU's frees.
    bytes: int | None
    allocated: int | None
    reserved: int | None
    # What is in use beside the allocations.
    also_in_use: int
    address: str | None
    # The scope that asked for it, where that is recorded.
    scope: str | None


def usages(
    spans: Spans, recorded: Coded[MemoryEvent], origins: Callable[[], Coded[Origin]]
) -> list[Usage]:
    """The spans are in time order, and the rest has a row for each."""
    device = recorded.map(lambda event: event.device).distinct().used()

    def lives(rows: Column, events: list[MemoryEvent]) -> Lives:
        size, free = np.zeros(len(rows), np.int64), np.full(len(rows), NONE)
        for at, end in _lifetimes(events).items():
            size[at], free[at] = events[at].bytes or 0, NONE if end is None else end
        return Lives(origins().only(rows), size, free)

    found = []
    for number, name in enumerate(device.values):
        rows = np.flatnonzero(device.codes == number)
        events = _completed([recorded.values[code] for code in recorded.codes[rows].tolist()])
        each = Coded(np.arange(len(rows)), events)
        size, total = each.numbers(lambda it: it.bytes, ABSENT), each.numbers(_in_use, ABSENT)
        held = each.numbers(lambda it: it.reserved, ABSENT)
        when = spans.id[rows], spans.at.start[rows]
        found.append(Usage(name, *when, size, total, held, partial(lives, rows, events)))
    return found


def _in_use(event: MemoryEvent) -> int | None:
    return None if event.allocated is None else event.allocated + event.also_in_use


def around(events: Events, inner: Spans) -> tuple[Spans, Column, Column]:
    """The spans that may hold the events, the one around each event, and each span's parent."""
    names, at = set(inner.name.values), inner.at
    spans = events.on_host(lambda kind: names and kind.name not in names)
    spans = spans.only(np.isin(spans.at.thread, at.thread))
    return spans, innermost(spans.at, at._replace(end=at.start + 1)), spans.parent


def owners(events: Events, inner: Spans, owner: Owner) -> Coded[str | None]:
    spans, holder, parent = around(events, inner)
    is_op = events.kinds(spans.id).where(lambda kind: kind.category == categories.OP)

    def outwards(at: int) -> Iterator[tuple[str, bool]]:
        while at != NONE:
            yield spans.name[at], bool(is_op[at])
            at = int(parent[at])

    @cache
    def name(at: int) -> str | None:
        return None if at == NONE else owner(list(outwards(at)))

    return Coded.of(map(name, holder.tolist()))


def _completed(events: Sequence[MemoryEvent]) -> list[MemoryEvent]:
    """With each size and each total, of which some profilers record only one."""
    totals: dict[str, int | None] = {}
    done = []
    for event in events:
        before, size, total = totals.get(event.device), event.bytes, event.allocated
        if size is None and total is not None and before is not None:
            size = total - before
        if total is None and size is not None:
            total = (before or 0) + size
        totals[event.device] = total
        done.append(event._replace(bytes=size, allocated=total))
    return done


def _lifetimes(events: Sequence[MemoryEvent]) -> dict[int, int | None]:
    """For the position of each allocation, that of its free."""
    frees: dict[int, int | None] = {}
    by_address: dict[tuple[str, object], int] = {}
    by_size: dict[tuple[str, int], list[int]] = defaultdict(list)
    for at, (device, size, *_, address, _) in enumerate(events):
        if not size:
            continue
        ended = by_address.pop((device, address), None)
        if size > 0:
            frees[at] = None
            by_size[device, size].append(at)
            if address:
                by_address[device, address] = at
        elif not address:
            alike = by_size[device, -size]
            while alike and frees[alike[-1]] is not None:
                alike.pop()
            ended = alike.pop() if alike else None
        # An address that is handed out again was freed, even if the trace does not say when.
        if ended is not None and frees[ended] is None:
            frees[ended] = at
    return frees
