"""Compares what peers spend their own time on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from traceq.analysis.replay import Outcome
from traceq.base.coded import distinct_rows
from traceq.formats.events import Column, Mask
from traceq.model import labels
from traceq.model.graph import NOWHERE
from traceq.model.labels import Label
from traceq.work.nesting import NONE, ranges

Times = NDArray[np.float64]


def _sort_of_time(label: Label) -> str:
    return labels.COMPUTE if label.cause == labels.MEMORY_BOUND else label.cause


def is_work(label: Label) -> bool:
    return label.kind in (labels.COMPUTE, labels.TRANSFER)


@dataclass
class Pace:
    """The own time of some peers: a row for each, and a column for each sort of time in a step."""

    times: Times
    # For each column, its step, and whether it is work rather than the host's time.
    step: Column
    is_work: Mask
    # The pieces that make it up, with their rows and columns.
    piece: Column
    row: Column
    column: Column

    @classmethod
    def of(cls, state: Outcome, members: Column, by_round: bool = False) -> "Pace":
        job, graph = state.job, state.job.graph
        at = ranges(job.first_piece[members], job.first_piece[members + 1])
        # A step counts only if all of them have it whole.
        is_shared = [set(members.tolist()) <= step.ends.keys() for step in job.steps]
        is_shared_and_chosen = np.append(is_shared, False).astype(np.bool_) & state.replay.is_chosen
        label = graph.label.only(at)
        is_own = label.where(lambda each: each.cause not in (labels.COMMUNICATION, labels.QUEUED))
        kept = is_own & is_shared_and_chosen[graph.step[at]] & (graph.place[at] != NOWHERE)
        at, label = at[kept], label.only(kept)
        rounds = graph.round[at] if by_round else np.full(len(at), NONE)
        first, column = distinct_rows(
            graph.step[at], rounds, label.map(_sort_of_time).distinct().codes
        )
        row, shape = np.searchsorted(members, job.member[at]), (len(members), len(first))
        times = np.bincount(row * shape[1] + column, state.lengths.piece[at], shape[0] * shape[1])
        step = graph.step[at[first]].astype(np.int64)
        return cls(times.reshape(shape), step, label.only(first).where(is_work), at, row, column)  # type: ignore[arg-type]

    def factors(self, wanted: Times) -> Times:
        """What each piece must be multiplied by for the times to become those."""
        found: Times = (wanted / self.times.clip(1))[self.row, self.column]
        return found


def median_of_others(times: Times) -> Times:
    """For each row, the median of all other rows."""
    ordered, place = np.sort(times, axis=0), np.argsort(np.argsort(times, axis=0), axis=0)
    others = len(times) - 1
    low, high = (
        np.where(place <= at, ordered[at + 1], ordered[at])
        for at in ((others - 1) // 2, others // 2)
    )
    median: Times = (low + high) / 2
    return median
