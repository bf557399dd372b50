"""Gives every span a lane in which it nests.

Perfetto drops a span that overlaps another on its thread without nesting, and mishandles deep
stacks. Such spans go to further lanes of the same thread or stream.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from traceq.formats.events import UNFINISHED, Column
from traceq.formats.outline import NEVER
from traceq.work.nesting import last_to_reach, pick

DEEPEST = 500  # Perfetto's limit is 512, and instants nest under spans.
_BLOCK = 1 << 16


def nesting_order(track: NDArray[np.int32], start: Column, dur: Column) -> Iterator[Column]:
    """Each track's spans, parents before children."""
    by_track = np.argsort(track, kind="stable")
    bounds = [0, *(np.flatnonzero(np.diff(track[by_track])) + 1).tolist(), len(track)]
    for first, end in itertools.pairwise(bounds):
        if len(spans := by_track[first:end]):
            yield spans[np.lexsort((-ends_of(start[spans], dur[spans]), start[spans]))]


def ends_of(start: Column, dur: Column) -> Column:
    return np.where(dur == UNFINISHED, NEVER, start + dur)


def assign_lanes(track: NDArray[np.int32], start: Column, dur: Column) -> NDArray[np.int32]:
    lanes = np.zeros(len(track), np.int32)
    for spans in nesting_order(track, start, dur):
        # Times are doubled, so that a zero-length span can enclose others at the same instant.
        begins = (start[spans] - start[spans[0]]) * 2
        ends = ends_of(begins // 2, dur[spans]).clip(max=NEVER // 2) * 2 + (dur[spans] == 0)
        if _all_nest(begins, ends):
            continue
        stacks: list[list[int]] = [[]]
        for at in range(0, len(spans), _BLOCK):
            block = slice(at, at + _BLOCK)
            for index, lane in _misfits(begins[block].tolist(), ends[block].tolist(), stacks):
                lanes[spans[at + index]] = lane
    return lanes


def _all_nest(begins: Column, ends: Column) -> bool:
    """Whether one lane will do, as it does for most threads. This is quicker than placing them."""
    earlier = np.arange(len(begins))
    depth = earlier - np.searchsorted(np.sort(ends), begins, "right")
    holder_ends = pick(ends, last_to_reach(ends, begins + 1, earlier), NEVER)
    return bool(depth.max() < DEEPEST and (ends <= holder_ends).all())


def _misfits(
    begins: list[int], ends: list[int], stacks: list[list[int]]
) -> Iterator[tuple[int, int]]:
    """Place each span in the first lane where it nests. A stack holds its open spans' ends."""
    main = stacks[0]
    for index, (begin, end) in enumerate(zip(begins, ends, strict=True)):
        while main and main[-1] <= begin:
            main.pop()
        if not main or (end <= main[-1] and len(main) < DEEPEST):
            main.append(end)
        else:
            yield index, _overflow_lane(begin, end, stacks)


def _overflow_lane(begin: int, end: int, stacks: list[list[int]]) -> int:
    # Trying only the first and the newest lanes keeps a flood of overlaps linear.
    for lane in itertools.chain(range(1, min(len(stacks), 64)), range(64, len(stacks))[-64:]):
        stack = stacks[lane]
        while stack and stack[-1] <= begin:
            stack.pop()
        if not stack or (end <= stack[-1] and len(stack) < DEEPEST):
            stack.append(end)
            return lane
    stacks.append([end])
    return len(stacks) - 1
