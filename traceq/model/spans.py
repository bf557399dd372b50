"""Named stretches of the host's threads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traceq.base.coded import Coded
from traceq.formats.events import Column, Mask
from traceq.work.nesting import NONE, Intervals, as_positions, innermost, parents


@dataclass
class Spans:
    # Each one's number in the outline.
    id: Column
    at: Intervals
    name: Coded[str]

    @classmethod
    def joined(cls, *parts: "Spans") -> "Spans":
        ids = np.concatenate([np.zeros(0, np.int64), *(part.id for part in parts)])
        at = joined(*(part.at for part in parts))
        return cls(ids, at, Coded.joined(part.name for part in parts))

    def __len__(self) -> int:
        return len(self.id)

    def only(self, chosen: Mask | Column) -> "Spans":
        at = as_positions(chosen)
        name = Coded(self.name.codes.take(at), self.name.values)
        return Spans(self.id.take(at), self.at.only(at), name.used())

    def named(self, test: Callable[[str], object]) -> "Spans":
        return self.only(self.name.where(test))

    def around(self, inner: Intervals, slack: int = 0) -> Coded[str]:
        """The name of the innermost of these around each interval."""
        return self.name.only(innermost(self.at, inner, slack))

    def holds(self, inner: Intervals, slack: int = 0) -> Mask:
        return np.asarray(innermost(self.at, inner, slack) != NONE)

    @cached_property
    def parent(self) -> Column:
        """The position of the innermost other span around each, or NONE."""
        return parents(self.at)

    def outermost(self) -> "Spans":
        """Those that lie inside no other, in order of thread and time."""
        order = self.at.parents_first()
        thread, _, end = self.at.only(order)
        is_new = np.append(True, np.diff(thread) != 0)[: len(order)]
        reached = np.append(0, running_maximum(end, thread))[: len(order)]
        return self.only(order[is_new | (end > reached)])


def joined(*parts: Intervals) -> Intervals:
    nothing = np.zeros(0, np.int64)
    return Intervals(*map(np.concatenate, zip((nothing,) * 3, *parts, strict=True)))


def running_maximum(values: Column, group: Column) -> Column:
    """It starts afresh in each group. A group's rows lie together."""
    parts = np.split(values, np.flatnonzero(np.diff(group)) + 1)
    return np.concatenate([np.maximum.accumulate(part) for part in parts])


def merged(at: Intervals) -> Intervals:
    """Joined wherever they overlap on a thread, in order of thread and time."""
    if not len(at.start):
        return at
    thread, start, end = at.only(np.lexsort((at.start, at.thread)))
    reached = running_maximum(end, thread)
    begins = np.append(True, (np.diff(thread) != 0) | (start[1:] > reached[:-1]))
    return Intervals(thread[begins], start[begins], reached[np.append(begins[1:], True)])


def covered(at: Intervals, since: Column, until: Column) -> Column:
    """For each range from `since` to `until`, how much of it some interval covers."""
    _, start, end = merged(at.on_one_thread())
    total = np.append(0, np.cumsum(end - start))

    def up_to(times: Column) -> Column:
        begun = np.searchsorted(start, times, "right")
        beyond = np.where(begun > 0, np.append(0, end)[begun] - times, 0).clip(0)
        found: Column = total[begun] - beyond
        return found

    return up_to(until) - up_to(since)
