"""Runs a job's steps again with some lengths changed."""

import itertools
from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from traceq.analysis.path import Path, step_bounds, walk
from traceq.analysis.solver import Solver
from traceq.formats.events import Column, Mask
from traceq.model.graph import ON_HELPER, ON_MAIN
from traceq.model.job import Job, JobStep

# An edge with this lag holds nothing up.
_CUT = -(1 << 60)


class Lengths(NamedTuple):
    """How long each piece takes, and how long it waits after its lane and after each edge."""

    piece: Column
    gap: Column
    lag: Column

    def scaled(self, chosen: Mask | Column, factor: float | NDArray[Any]) -> "Lengths":
        piece = self.piece.copy()
        piece[chosen] = np.rint(piece[chosen] * factor)
        return self._replace(piece=piece)

    def with_waits_scaled(self, job: Job, chosen: Mask, factor: float) -> "Lengths":
        """The time for which those pieces wait to start, once all that they need has ended."""
        gap = np.where(chosen, np.rint(self.gap * factor).astype(np.int64), self.gap)
        is_wait = chosen[job.graph.edges.after] & (self.lag > 0)
        lag = np.where(is_wait, np.rint(self.lag.clip(0) * factor).astype(np.int64), self.lag)
        return self._replace(gap=gap, lag=lag)

    def without_edges(self, job: Job, kind: int) -> "Lengths":
        edges = job.graph.edges
        # A wait that was over before the first step is part of how things stood.
        matters = job.graph.start[edges.after] > job.earliest[edges.after]
        return self._replace(lag=np.where((edges.kind == kind) & matters, _CUT, self.lag))


class Replay:
    """`steps` are those to measure: their numbers, a server's phase, or None for all whole ones."""

    def __init__(self, job: Job, steps: Container[int] | str | None = None) -> None:
        def is_chosen(step: JobStep) -> bool:
            if isinstance(steps, str):
                return step.phase == steps
            return steps is None or (step.number is not None and step.number in steps)

        self.job, graph = job, job.graph
        self.is_chosen = np.array([*map(is_chosen, job.steps), False])
        lengths = Lengths(graph.end - graph.start, graph.gap, graph.edges.lag)
        self.recorded = Outcome(self, lengths, graph.end)

    @cached_property
    def steps(self) -> list[JobStep]:
        """The chosen ones."""
        return list(itertools.compress(self.job.steps, self.is_chosen))

    @property
    def step_count(self) -> int:
        """What a total is divided by. Recordings without steps count once together."""
        return max(sum(step.number is not None for step in self.steps), 1)

    @property
    def lacks_ranks(self) -> bool:
        """Whether most of the chosen steps lack some of the job's ranks."""
        ranks = max(max(rank.traits.fewest_ranks, rank.world_size or 0) for rank in self.job.ranks)
        return 2 * sum(len(step.ends) < ranks for step in self.steps) > len(self.steps)

    @cached_property
    def in_steps(self) -> Mask:
        """The pieces of the chosen steps."""
        found: Mask = self.is_chosen[self.job.graph.step]
        return found

    @cached_property
    def _solver(self) -> Solver:
        return Solver(self.job.graph, len(self.job.ranks))

    def run(self, lengths: Lengths) -> "Outcome":
        ends = self._solver.ends(self.job.earliest, self.as_run(lengths), lengths.gap, lengths.lag)
        return Outcome(self, lengths, ends)

    def as_run(self, lengths: Lengths) -> Column:
        """What a piece had done before the first step began stays as it was."""
        piece, settled = lengths.piece.copy(), self.job.settled
        at = np.flatnonzero(settled)
        left = 1 - settled[at] / self.recorded.lengths.piece[at]
        piece[at] = settled[at] + np.rint(piece[at] * left).astype(np.int64)
        return piece

    @cached_property
    def on_host(self) -> Mask:
        """The pieces of the chosen steps that their host needs time for."""
        return self.in_steps & np.isin(self.job.graph.place, (ON_MAIN, ON_HELPER))


@dataclass
class Outcome:
    replay: Replay
    lengths: Lengths
    end: Column

    @property
    def job(self) -> Job:
        return self.replay.job

    @cached_property
    def _walked(self) -> tuple[Path, Column]:
        length = self.replay.as_run(self.lengths)
        return walk(self.job, self.job.steps, self.end, length, self.lengths.gap, self.lengths.lag)

    @cached_property
    def path(self) -> Path:
        """Through the chosen steps."""
        path = self._walked[0]
        kept = self.replay.is_chosen[path.step]
        return path if kept.all() else Path(*(column[kept] for column in path))

    @cached_property
    def steps(self) -> Column:
        """The length of each of the job's steps, or 0 if it was not chosen."""
        floor, ended = step_bounds(self.job.steps, self.end)
        # Profilers start at different times, so a step begins where the recorded path does.
        landed = zip(self.job.steps, self.replay.recorded._walked[1].tolist(), strict=True)
        began = self.end[[step.ends[member] - 1 for step, member in landed]]
        chosen: Column = (ended - np.maximum(floor, began)) * self.replay.is_chosen[:-1]
        return chosen

    @cached_property
    def _host_needs(self) -> Column:
        """For each member, how long its host works on the chosen steps."""
        return np.add.reduceat(self.lengths.piece * self.replay.on_host, self.job.first_piece[:-1])

    def _of_runs(self) -> NDArray[np.float64]:
        runs = np.array([step.run for step in self.job.steps], np.int64)
        return np.bincount(runs, self.steps, self.job.run.max() + 1).astype(np.float64)

    @cached_property
    def total(self) -> int:
        """A long run uses up the host's lead, so the steps take no less than the host needs."""
        recorded, run, totals = self.replay.recorded, self.job.run, self._of_runs()
        # A host that needed longer than the recorded steps took is held to that ratio.
        ratio = recorded._of_runs()[run] / recorded._host_needs.clip(1)
        np.maximum.at(totals, run, self._host_needs * ratio.clip(max=1))
        return round(float(totals.sum()))
