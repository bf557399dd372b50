"""Joins a trace's work, threads and steps into one graph."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from traceq.base.coded import Coded, distinct_rows
from traceq.formats.events import Column, Mask
from traceq.model import graph, labels
from traceq.model.classify import classify_work
from traceq.model.collectives import Collective, Parts
from traceq.model.dependencies.lanes import LONG_AGO, Lanes, lay_out
from traceq.model.dependencies.messages import message_waits
from traceq.model.dependencies.streams import LATENCY_NS, link_work
from traceq.model.dependencies.threads import Threads, cut_threads
from traceq.model.graph import Edges, Graph, Periods, Small
from traceq.model.host import Host
from traceq.model.labels import Label
from traceq.model.steps import Steps
from traceq.model.work import COLLECTIVE_THREADS, COMMUNICATES, COMPUTES, POOL, Work
from traceq.work.nesting import NONE, Intervals, look_up, pick

_STEP_END = Label(labels.QUEUED, labels.QUEUED, "the end of the step")


@dataclass
class Built:
    graph: Graph
    periods: Periods
    # The first pieces are work, and these are their positions in `Work`. The host's come next.
    work: Column
    # For each of the host's pieces, the id of its op or NONE.
    ops: Column


def build_graph(steps: Steps, work: Work, host: Host, collectives: Sequence[Collective]) -> Built:
    work, for_messages = message_waits(work, host)
    lanes = lay_out(work, _arrivals(work, collectives))
    for_messages.id = look_up(lanes.work, for_messages.id)
    communicates = work.kind[lanes.work] == COMMUNICATES
    between_streams, handed = link_work(lanes, host, communicates)
    times, asked, step = _period_ends(steps, host, lanes)
    cuts = np.append(handed.time, asked)
    cut_on = np.append(handed.thread, np.full(len(asked), host.main))
    marks = np.concatenate([steps.marker_start, steps.marker_end, asked])
    bounds = int(min(times[0], asked.min())), int(times[-1]) + 1
    awaited = for_messages, _has_tokens(lanes, work, steps)
    threads = cut_threads(host, lanes, marks, Intervals(cut_on, cuts, cuts), bounds, *awaited)

    first_host, first_end = len(lanes.work), len(lanes.work) + len(threads.at.start)
    ends = np.arange(len(times)) + first_end
    waited_for = _shifted(threads.ending_by(cut_on, cuts), first_host)
    edges = Edges.joined(
        Edges.of(waited_for[: len(handed.piece)], handed.piece, graph.LAUNCH, handed.inferred),
        Edges.of(waited_for[len(handed.piece) :], ends, graph.STEP, False),
        between_streams,
        *_into_threads(threads, lanes, work, steps, host.main),
        *_into_ends(lanes, work.step[lanes.work], times, step, ends),
    )
    thread = threads.at.thread
    on_host = np.where(np.isin(thread, host.helpers), graph.ON_HELPER, graph.ON_THREAD)
    place = np.concatenate(
        [
            np.where(lanes.device >= 0, graph.ON_DEVICE, -lanes.device),
            np.where(thread == host.main, graph.ON_MAIN, on_host),
            np.full(len(ends), graph.NOWHERE),
        ]
    )
    of_ends = Coded(np.zeros(len(ends), np.int64), [_STEP_END])
    is_host_next = np.append(False, np.diff(thread) == 0)[: len(thread)]
    start = np.concatenate([lanes.start, threads.at.start, times])
    of_piece = np.concatenate([work.step[lanes.work], steps.at(threads.at.end - 1), step])
    built = Graph(
        start=start,
        end=np.concatenate([lanes.end, threads.at.end, times]),
        follows=np.concatenate([lanes.follows, is_host_next, ends > first_end]),
        gap=np.zeros(len(place), np.int64),
        place=place.astype(np.int8),
        label=Coded.joined([classify_work(work, host, lanes.work), threads.label, of_ends]),
        step=of_piece.astype(np.int32),
        round=_rounds(lanes, communicates, start, pick(steps.since, of_piece, LONG_AGO)),
        edges=edges,
    )
    _set_lags(built)
    is_whole = pick(steps.is_whole.astype(np.int64), step, 0) > 0
    is_measured = is_whole if is_whole.any() else np.diff(times, prepend=times[0]) > 0
    periods = Periods(ends, step, pick(steps.number, step), is_measured)
    return Built(built, periods, lanes.work, threads.op)


def pieces_of(parts: Parts, built: Built, work: Work) -> tuple[Parts, Column, Column]:
    """The parts that have pieces, with the piece of each arrival and of each wait."""
    arrival = look_up(built.work, parts.work)
    done = look_up(built.work, work.done[parts.work])
    # Devices that share the CPU share a lane, so the last of their parts stands for all.
    in_pool = work.device[parts.work] == POOL
    _, call = distinct_rows(np.unique(parts.bucket, return_inverse=True)[1], parts.nth)
    last = np.full(len(call), NONE)
    np.maximum.at(last, call[in_pool], arrival[in_pool])
    arrival[in_pool] = last[call[in_pool]]
    kept = (arrival != NONE) & ((parts.leads > 0) | ~in_pool)
    body = np.where(done == NONE, arrival, done)
    return Parts(*(column[kept] for column in parts)), arrival[kept], body[kept]


def _shifted(pieces: Column, by: int) -> Column:
    return np.where(pieces == NONE, NONE, pieces + by)


def _arrivals(work: Work, collectives: Sequence[Collective]) -> Column:
    """A collective among the devices that share the CPU counts from the last one's arrival."""
    arrived = np.full(len(work.id), LONG_AGO)
    calls: dict[object, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for each in collectives:
        if work.device[each.work] == POOL:
            calls[each.step, each.site][each.ordinal].append(each.work)
    for by_device in calls.values():
        for parts in map(list, zip(*by_device.values(), strict=False)):
            arrived[parts] = work.start[parts].max()
    return arrived


def _has_tokens(lanes: Lanes, work: Work, steps: Steps) -> Mask:
    """In a server, the work after which its step computes next to nothing."""
    if not steps.server:
        return np.zeros(len(lanes.work), np.bool_)
    step, done = work.step[lanes.work], np.full(len(steps.start) + 1, LONG_AGO)
    computes = work.kind[lanes.work] == COMPUTES
    np.maximum.at(done, step[computes], lanes.end[computes])
    found: Mask = 20 * (done[step].clip(0) - lanes.end) < pick(
        steps.end - steps.start, step, 1 << 62
    )
    return found


def _period_ends(steps: Steps, host: Host, lanes: Lanes) -> tuple[Column, Column, Column]:
    """When each period ends, when the host is done with it, and its step."""
    first, last = int(lanes.start.min(initial=host.first)), int(lanes.end.max(initial=host.last))
    rows = [(min(first, int(steps.start.min(initial=first))),) * 2 + (NONE,)]
    for step in range(len(steps.start) if steps.is_whole.any() else 0):
        start, end = int(steps.start[step]), int(steps.end[step])
        if start > rows[-1][0]:
            rows.append((start, min(start, int(steps.marker_start[step])), NONE))
        until = steps.until[step] if steps.until[step] <= end else steps.marker_end[step]
        rows.append((end, min(int(until), end), step))
    if last > rows[-1][0]:
        rows.append((last, max(host.last, rows[-1][1]), NONE))
    times, asked, of_step = np.array(rows, np.int64).T
    return times, asked, of_step


def _into_threads(
    threads: Threads, lanes: Lanes, work: Work, steps: Steps, main: int
) -> Iterator[Edges]:
    def resuming(at: Intervals) -> Column:
        return _shifted(threads.starting_from(at.thread, at.end), len(lanes.work))

    other = _shifted(threads.ending_by(threads.turn_of, threads.turns.end), len(lanes.work))
    yield Edges.of(other, resuming(threads.turns), graph.THREAD, True)
    for spans, kind, inferred in threads.waits:
        yield Edges.of(spans.id, resuming(spans.at), kind, inferred)
    # A collective on a thread of its own is waited for by the end of its step at the latest.
    own = np.flatnonzero(lanes.device == COLLECTIVE_THREADS)
    until = pick(steps.marker_end, work.step[lanes.work[own]], LONG_AGO)
    own, until = own[lanes.end[own] <= until], until[lanes.end[own] <= until]
    at = Intervals(np.full(len(own), main), until, until)
    yield Edges.of(own, resuming(at), graph.COLLECTIVE, True)


def _into_ends(
    lanes: Lanes, step_of_piece: Column, times: Column, step: Column, ends: Column
) -> Iterator[Edges]:
    """A step ends with its last work in every lane, and the rest with whatever came before."""
    for lane in lanes.each(lanes.device != COLLECTIVE_THREADS):
        own = pick(lane[::-1], look_up(step_of_piece[lane[::-1]], step))
        before = pick(lane, np.searchsorted(lanes.end[lane], times, "right") - 1)
        last = np.where((step == NONE) | (lanes.end_of(own) > times), before, own)
        yield Edges.of(last, ends, graph.STEP, False)


def _rounds(lanes: Lanes, communicates: Mask, start: Column, step_began: Column) -> Small:
    launched, started = np.sort(lanes.launched[communicates]), np.sort(lanes.start[communicates])
    work = len(lanes.work)
    before = np.searchsorted(launched, np.append(lanes.launched, start[work:]))
    # One launch may hold many collectives, as a program's does.
    most = np.searchsorted(launched, lanes.launched, "right")
    before[:work] = np.searchsorted(started, start[:work]).clip(before[:work], most)
    rounds: Small = (before - np.searchsorted(launched, step_began)).clip(0).astype(np.int32)
    return rounds


def _set_lags(built: Graph) -> None:
    """What a piece still waited once all that it needed had ended, it waits in any replay."""
    edges = built.edges
    slack = built.start[edges.after] - built.end[edges.before]
    in_lane = np.where(built.follows, built.start - np.roll(built.end, 1), -LONG_AGO)
    least, for_launch = in_lane.copy(), np.full(len(in_lane), -LONG_AGO)
    is_launch = edges.kind == graph.LAUNCH
    np.minimum.at(least, edges.after[~is_launch], slack[~is_launch])
    np.minimum.at(for_launch, edges.after[is_launch], slack[is_launch])
    delay = np.minimum(least, for_launch).clip(0)
    # A launch takes longer to reach an idle device than one kernel takes to follow another.
    back_to_back = in_lane[(built.place == graph.ON_DEVICE) & (in_lane < for_launch)]
    usual = min(int(np.median(back_to_back)), LATENCY_NS) if len(back_to_back) else 0
    beyond_latency = np.minimum(delay, usual + (delay - 4 * LATENCY_NS).clip(0))
    otherwise = np.where(for_launch < least, beyond_latency, delay)
    built.gap = np.where(built.follows, np.minimum(in_lane, otherwise), 0)
    lag = np.minimum(slack, np.where(is_launch, delay[edges.after], otherwise[edges.after]))
    built.edges = edges._replace(lag=lag)
