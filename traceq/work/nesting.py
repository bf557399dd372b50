"""Which span lies inside which, by time. Unlike Perfetto's `parent_id`, this survives overlaps."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from traceq.base.coded import distinct_rows, ranked
from traceq.formats.events import Column, Mask
from traceq.formats.hints import ABSENT
from traceq.formats.outline import NEVER, Outline

NONE = -1
# Older traces have whole microseconds, so a launch may seem to outlast its op by one.
ROUNDING_NS = 1000
# With this many inner intervals for each holder, it pays to set aside first those near none.
_MANY_TIMES = 32


class Intervals(NamedTuple):
    thread: Column
    start: Column
    end: Column

    @classmethod
    def of(cls, outline: Outline, spans: Column) -> "Intervals":
        thread = outline.by_kind(spans, lambda kind: kind.track)
        return cls(thread, outline.start[spans], outline.end(spans))

    @classmethod
    def of_points(cls, outline: Outline, points: Column) -> "Intervals":
        thread = outline.kind_numbers(lambda kind: kind.track)[outline.point_kind[points]]
        return cls(thread, outline.point_time[points], outline.point_time[points])

    def only(self, chosen: Column | Mask) -> "Intervals":
        at = as_positions(chosen)
        return Intervals(*(column.take(at) for column in self))

    def on_one_thread(self) -> "Intervals":
        return self._replace(thread=np.zeros_like(self.thread))

    def parents_first(self) -> Column:
        return _parents_first(_sort_keys(self.thread, self.start), self.end)


def _sort_keys(thread: Column, start: Column) -> Column:
    """One number that sorts as the two do, which is several times quicker."""
    least, most = (int(start.min()), int(start.max())) if len(start) else (0, 0)
    if (most - least + 1) * (int(abs(thread).max(initial=0)) + 1) > NEVER:
        return distinct_rows(ranked(thread)[0], ranked(start)[0])[1]
    return thread * (most - least + 1) + (start - least)


def _parents_first(keys: Column, end: Column) -> Column:
    order = np.argsort(keys, kind="stable")
    is_tied = np.diff(keys[order]) == 0
    tied = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
    if len(tied):
        order[tied] = order[tied][np.lexsort((-end[order[tied]], keys[order[tied]]))]
    return order


def innermost(holders: Intervals, inner: Intervals, slack: int = 0) -> Column:
    """For each inner interval, the position of the latest holder to begin around it, or NONE.

    An inner interval may outlast its holder by `slack`, as rounded times make it seem to.
    """
    if not len(holders.start) or not len(inner.start):
        return np.full(len(inner.start), NONE)
    if len(inner.start) < _MANY_TIMES * len(holders.start):
        return _innermost(holders, inner, slack)
    found, near = np.full(len(inner.start), NONE), _during(holders, inner.start)
    found[near] = _innermost(holders, inner.only(near), slack)
    return found


def _during(intervals: Intervals, times: Column) -> Column:
    """The positions of the times at which some thread is in one of the intervals."""
    order, by_start = np.argsort(times, kind="stable"), np.argsort(intervals.start)
    since = np.searchsorted(times, intervals.start[by_start], "left", order)
    until = np.searchsorted(times, np.maximum.accumulate(intervals.end[by_start]), "right", order)
    return order[ranges(np.maximum(since, np.append(0, until[:-1])).clip(max=until), until)]


def _innermost(holders: Intervals, inner: Intervals, slack: int) -> Column:
    own_keys, inner_keys = holders.start, inner.start
    if (holders.thread != holders.thread[0]).any():
        threads, starts = map(np.append, holders[:2], inner[:2])
        own_keys, inner_keys = np.split(_sort_keys(threads, starts), [len(holders.start)])
    order = _parents_first(own_keys, holders.end)
    begun = np.searchsorted(own_keys[order], inner_keys, "right")
    needed = np.maximum(inner.end - slack, inner.start + (inner.end > inner.start))
    found = pick(order, last_to_reach(holders.end[order], needed, begun))
    return np.where(holders.thread.take(found) == inner.thread, found, NONE)


def parents(intervals: Intervals) -> Column:
    """For each interval, the position of the innermost other one that holds it, or NONE."""
    order = intervals.parents_first()
    thread, start, end = intervals.only(order)
    found = np.full(len(order), NONE)
    if ((thread[1:] == thread[:-1]) & (start[1:] < end[:-1]) & (end[1:] <= end[:-1])).any():
        holder = last_to_reach(end, np.maximum(end, start + 1), np.arange(len(order)))
        found[order] = np.where(pick(thread, holder) == thread, pick(order, holder), NONE)
    return found


def last_to_reach(values: Column, needed: Column, before: Column) -> Column:
    """For each `needed`, the last position below `before` whose value is as large, or NONE.

    A loop with a stack would be simpler, but this searches a tree of maxima for all at once.
    """
    leaves = 1 << len(values).bit_length()
    # Node n covers nodes 2n and 2n + 1.
    tree = np.full(2 * leaves, ABSENT)
    tree[leaves : leaves + len(values)] = values
    for width in (leaves >> level for level in range(1, leaves.bit_length())):
        below = tree[2 * width : 4 * width]
        tree[width : 2 * width] = np.maximum(below[::2], below[1::2])
    is_reached = np.append(ABSENT, np.maximum.accumulate(values)).take(before) >= needed
    found = before * is_reached - 1
    searching = np.flatnonzero(is_reached & (tree[leaves - 1 :].take(before) < needed))
    node, needed = leaves + found[searching], needed[searching]
    rising = np.arange(len(node))
    while len(rising):
        at = node[rising]
        node[rising] = at = at // (at & -at) - 1  # The widest node that ends where this one begins.
        rising = rising[tree[at] < needed[rising]]
    falling = np.flatnonzero(node < leaves)
    while len(falling):
        right = 2 * node[falling] + 1
        node[falling] = at = right - (tree[right] < needed[falling])
        falling = falling[at < leaves]
    found[searching] = node - leaves
    return found


def as_positions(chosen: Column | Mask) -> Column:
    """Taking several columns by positions is quicker than by a mask."""
    return np.flatnonzero(chosen) if chosen.dtype == np.bool_ else np.asarray(chosen, np.int64)


def pick(values: NDArray[Any], positions: Column, otherwise: int = NONE) -> Column:
    """The values at those positions, and `otherwise` where the position is NONE."""
    picked: Column = np.concatenate((values, [otherwise])).take(positions)
    return picked


def ranges(since: Column, until: Column) -> Column:
    """The positions of all these ranges, one range after another."""
    counts = until - since
    return np.asarray(np.arange(counts.sum()) + np.repeat(until - np.cumsum(counts), counts))


def is_among(wanted: Column, keys: Column) -> Mask:
    """As `np.isin`, whose hashing is several times slower for ids that lie far apart."""
    return np.asarray(look_up(keys, wanted) != NONE)


def look_up(keys: Column, wanted: Column) -> Column:
    """The position of each wanted key's first occurrence, or NONE."""
    if not len(keys):
        return np.full(len(wanted), NONE)
    least, most = int(keys.min()) - 1, int(keys.max()) + 1
    # Events' ids lie close together, and a table of them all is quicker than a search.
    if most - least < 4 * len(wanted) and least > ABSENT and most < NEVER:
        table = np.full(most - least + 1, NONE)
        table[keys[::-1] - least] = np.arange(len(keys) - 1, -1, -1)
        return np.asarray(table.take(wanted.astype(np.int64).clip(least, most) - least))
    order = np.argsort(keys, kind="stable")
    at = order.take(np.searchsorted(keys.take(order), wanted), mode="clip")
    return np.where(keys.take(at) == wanted, at, NONE)
