"""Divides the host's time between two markers among their steps.

host   [marker 0] optimizer . . . . . . . copy [marker 1]
steps  |0------------------|1---------------------------|
"""

import re
from collections import Counter

import numpy as np

from traceq.formats import categories
from traceq.formats.events import Column, Mask
from traceq.formats.hints import ABSENT
from traceq.formats.outline import Outline
from traceq.integrity.markers import Markers
from traceq.vocabulary import roles
from traceq.vocabulary.inputs import is_input
from traceq.work.linking import Work
from traceq.work.nesting import pick


def follows_on(outline: Outline, steps: Markers, lost: list[tuple[int, int]]) -> Mask:
    """Whether each step comes straight after the one before it, in one unbroken recording."""
    start, end = steps.times()
    strides = np.diff(steps.numbers())
    usual, times = next(iter(Counter(strides[strides > 0].tolist()).most_common(1)), (1, 0))
    follows = (strides <= (usual if times > 1 else 1)) & (not outline.facts.steps_are_sampled)
    for since, until in lost:
        follows &= (since >= start[1:]) | (until < end[:-1]) | (start[1:] <= end[:-1])
    recordings = np.sort(outline.start[outline.select(lambda k: k.category == categories.WINDOW)])
    if len(recordings) > 1:
        follows &= np.diff(np.searchsorted(recordings[1:], start, "right")) == 0
    return np.append(False, follows)[: len(start)]


class Gaps:
    """What the host does that tells where one step's work ends and the next one's begins."""

    def __init__(self, outline: Outline, work: Work, steps: Markers) -> None:
        asked = work.asked_at != ABSENT
        start, end = work.asked_at[asked], np.maximum(work.asked_at, work.issued_at)[asked]
        if not len(work.span):  # On the CPU, PyTorch's ops are the work.
            ops = outline.select(lambda kind: kind.category == categories.OP)
            ops = ops[~np.isin(ops, steps.spans)]
            start, end = outline.start[ops], outline.end(ops)
        order = np.argsort(start)
        self._start, self._end = start[order], end[order]
        marked = {outline.kind_of(span).track for span in steps.spans.tolist()}

        def copies(way: str) -> Column:
            chosen = outline.mask(lambda k: k.role == roles.TRANSFER and re.search(way, k.name))
            return np.sort(work.asked_at[chosen[work.span]])

        optimizers = outline.select(lambda kind: kind.name.startswith("Optimizer.step#"))
        self._finishing = np.sort(np.append(copies("DtoH|D2H"), outline.end(optimizers) - 1))
        self._uploads = copies("HtoD|H2D|HOST_TO_DEVICE")
        fetches = outline.select(lambda kind: kind.track in marked and is_input(kind.name))
        self._fetches = np.sort(outline.start[fetches])

    def after_sampling(self, since: int, until: int) -> int:
        """A server samples after its marker, and then copies the tokens to the host."""
        copied = int(pick(self._finishing, np.searchsorted(self._finishing, [since]), until)[0])
        return copied + 1 if copied < until else self._split(since, until)

    def splits(self, since: Column, until: Column) -> Column:
        """For each gap, when the earlier step has asked for the last of its work."""
        found = since.copy()
        has_work = np.searchsorted(self._start, since) < np.searchsorted(self._start, until)
        found[has_work] = [*map(self._split, since[has_work].tolist(), until[has_work].tolist())]
        return found

    def _split(self, since: int, until: int) -> int:
        first, last = np.searchsorted(self._start, [since, until])
        if first == last:
            return since
        start = self._start[first:last]
        done = np.maximum.accumulate(np.append(since, self._end[first:last]))
        pause = int((np.append(start, until) - done).argmax())
        # An optimizer or a sampler may upload something too, so those are let finish.
        finished = int(pick(self._finishing, np.searchsorted(self._finishing, [until]) - 1, 0)[0])
        for times, after in (self._fetches, since), (self._uploads, max(since, finished + 1)):
            prepares = pick(times, np.searchsorted(times, [after]), until)
            pause = min(pause, int(np.searchsorted(start, prepares[0])))
        if not pause:
            return since
        # The split must lie after the last launch that is kept, and not after the next.
        following = int(np.append(start, until)[pause])
        return min(max(int(done[pause]), int(start[pause - 1]) + 1), following)
