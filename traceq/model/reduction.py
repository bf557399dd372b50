r"""Makes a rank's graph smaller, so that a job of a thousand ranks fits in memory.

Between two dependencies, the order of a lane's pieces matters to no replay, so the short ones of
one kind become one piece there. Each launch is a dependency too, but most say no more than their
neighbours, and go. Every step keeps its length.

host     [op][op][op][op][op]            [op][ops       ][op]
            \\   \\   \\   \\   \\      ->       \\               \\
stream      [a] [b] [a] [b] [a]             [a][a][bb]      [a]
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from traceq.base.coded import Coded, combined, distinct_rows, occurrences
from traceq.formats.events import Column, Mask
from traceq.model.graph import LAUNCH, NOWHERE, ON_MAIN, QUEUE, Graph
from traceq.model.labels import COMMUNICATION, LONG_NS, PYTHON, SHORT, Label
from traceq.model.rank import Rank

# With this much of its host's or its device's time, an op or a kind of op is still told apart.
_LEAST_SHARE = 0.01
# Of a row of launches, one in this many stays. A change may let the others start too early.
_STRIDE = 64
_MOST_ROUNDS = 64


def reduced(rank: Rank, selected_by: Callable[[Label], object] = bool) -> Rank:
    """A label stays as it is if a coarser one would change the result of `selected_by`."""
    graph = rank.graph
    length, is_fixed = graph.end - graph.start, _fixed(rank)
    edges = graph.edges.only(_needed_edges(graph, is_fixed))
    is_fixed[edges.before] = is_fixed[edges.after] = True

    label = graph.label
    for coarser in (_without_name, _without_kind):
        stays = is_fixed | _is_major(graph, label)
        label = combined(partial(_made, coarser, selected_by), label, stays).distinct()
    # A run is one fixed piece, or the others that follow it.
    run = np.cumsum(is_fixed | np.roll(is_fixed, 1)) - 1
    first, piece = distinct_rows(run, label.codes)
    total = partial(np.bincount, piece)
    merged, gap = total(length).astype(np.int64), total(graph.gap).astype(np.int64)
    stays, elapsed = is_fixed[first], np.cumsum(merged + gap)
    latest = np.maximum.accumulate(np.where(stays, np.arange(len(first)), 0))
    end = graph.end[first[latest]] + elapsed - elapsed[latest]

    before, after = piece[[edges.before, edges.after]].astype(np.int32)
    edges = edges._replace(before=before, after=after)
    where = graph.place[first], label.only(first), graph.step[first], graph.round[first]
    return replace(
        rank,
        graph=Graph(end - merged, end, graph.follows[first], gap, *where, edges),
        periods=rank.periods._replace(piece=piece[rank.periods.piece]),
        arrival=piece[rank.arrival],
        body=piece[rank.body],
        rates=None if rank.rates is None else _rates(rank.rates, graph, label),
        calls=total().astype(np.int32),
    )


def _fixed(rank: Rank) -> Mask:
    """The pieces that stay whole and in their place, whichever launches go."""
    graph, edges = rank.graph, rank.graph.edges
    is_fixed = (graph.end - graph.start >= LONG_NS) | (graph.gap >= LONG_NS) | ~graph.follows
    is_fixed |= (graph.place == NOWHERE) | graph.label.where(lambda it: it.kind == COMMUNICATION)
    for column in (graph.step, graph.round):
        is_fixed |= column != np.roll(column, 1)
    others = edges.only(~np.isin(edges.kind, (LAUNCH, QUEUE)))
    for pieces in (others.before, others.after, rank.arrival, rank.body):
        is_fixed[pieces] = True
    return is_fixed


def _needed_edges(graph: Graph, is_fixed: Mask) -> Mask:
    """A sample of the launches, and all on which the times of the remaining pieces rest."""
    before, after, count = graph.edges.before, graph.edges.after, len(is_fixed)
    _, row = distinct_rows(np.cumsum(is_fixed)[before], np.cumsum(~graph.follows)[after])
    order = np.lexsort((before, row))
    is_kept = is_fixed[after]
    is_kept[order] |= occurrences(row[order]) % _STRIDE == 0

    # A piece's time follows from the last one in its lane that something else held up.
    is_held = ~graph.follows | (graph.start > np.roll(graph.end, 1) + graph.gap)
    rests_on = np.maximum.accumulate(np.where(is_held, np.arange(count), 0))
    is_needed = np.zeros(count, np.bool_)
    is_needed[rests_on[is_fixed]] = True
    for _ in range(_MOST_ROUNDS):
        is_needed[rests_on[before[is_kept]]] = is_needed[rests_on[after[is_kept]]] = True
        if not (is_needed[after] & ~is_kept).any():
            return is_kept
        is_kept |= is_needed[after]
    # The host and the device hold each other up in turn.
    return np.asarray(is_kept | is_held[after])


def _is_major(graph: Graph, label: Coded[Label]) -> Mask:
    """A rank that is slower throughout keeps the same labels as its peers."""
    own = (graph.end - graph.start) * ~label.where(lambda it: it.kind == COMMUNICATION)
    on_host = graph.place >= ON_MAIN
    totals = np.where(on_host, own[on_host].sum(), own[~on_host].sum())
    return np.asarray(np.bincount(label.codes, own)[label.codes] >= _LEAST_SHARE * totals)


def _made(
    coarser: Callable[[Label], Label],
    selected_by: Callable[[Label], object],
    label: Label,
    stays: bool,
) -> Label:
    made = label if stays else coarser(label)
    return made if selected_by(made) == selected_by(label) else label


def _without_name(label: Label) -> Label:
    """It still says whether there were ops and shapes, so that no remedy asks for those."""
    name = PYTHON if label.name == PYTHON else SHORT
    op, shapes = label.op and SHORT, label.shapes and SHORT
    return label._replace(
        name=name, op=op, shapes=shapes, line=None, within=None, scope=None, hlo=None
    )


def _without_kind(label: Label) -> Label:
    return Label(label.kind, label.cause, _without_name(label).name, after_sync=label.after_sync)


def _rates(rates: NDArray[np.float64], graph: Graph, label: Coded[Label]) -> NDArray[np.float64]:
    """A label has a rate only if nearly all of its time does."""
    length, old = graph.end - graph.start, graph.label.codes
    share = length / np.bincount(old, length).clip(1)[old]

    def by_label(values: Column | NDArray[np.float64]) -> NDArray[np.float64]:
        return np.bincount(label.codes, values, len(label.values)).astype(np.float64)

    sums = np.array([by_label(each[old] * share) for each in rates])
    return np.asarray(sums * (sums[0] >= 0.9 * by_label(length)))
