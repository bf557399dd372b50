"""Cuts the time of the host's threads into pieces, and says what each piece is."""

import re
from dataclasses import dataclass

import numpy as np

from traceq.formats.capture_record import JAX_STEP
from traceq.formats.events import Column, Mask
from traceq.path import graph as kinds
from traceq.path import host_waits
from traceq.path.graph import Label
from traceq.path.host_waits import Waits
from traceq.path.work_links import COLLECTIVE_THREADS, WorkPieces
from traceq.producers import accelerators, xla
from traceq.producers.frames import users_frame
from traceq.query.tables.context import Context
from traceq.query.tables.spans import Spans
from traceq.work.nesting import NONE, Intervals, innermost, parents, pick

# Ops that only wait for a collective on the host.
_WAITING_OP = re.compile(r"c10d|record_param_comms|.*[Ww]ait|.*barrier")
# Gloo's span may close a little after the thread that waits for it has gone on.
_CLOSING_NS = 200_000


@dataclass
class HostSpans:
    """What the threads on the path do. With a device, only the outermost ops are kept."""

    ops: Spans
    calls: Spans
    syncs: Spans
    stalls: dict[str, Spans]
    frames: Spans
    annotations: Spans

    @classmethod
    def read(cls, context: Context, ops: Spans, threads: Column) -> "HostSpans":
        def on_the_threads(spans: Spans) -> Spans:
            return spans.only(np.isin(spans.at.thread, threads))

        def read(condition: str) -> Spans:
            return on_the_threads(Spans.read(context, condition))

        ops = on_the_threads(ops)
        if context.loaded.summary.has_device_work or context.loaded.summary.producer != "pytorch":
            ops = ops.only(parents(ops.at) == NONE)
        stalls = {
            kinds.COMPILE: Spans.listed(
                context, "SELECT -1, 0, ts, ts + dur, name FROM ml_compile"
            ),
            kinds.INPUT: read("id IN (SELECT id FROM _input_span)"),
        }
        syncs = "SELECT sync.id, thread_id, sync.ts, end_ts, sync.name FROM ml_sync AS sync "
        syncs += "CROSS JOIN slice USING (id) CROSS JOIN ml_track USING (track_id)"
        return cls(
            ops,
            read("category IN (SELECT pattern FROM _vocabulary WHERE subject = 'call category')"),
            on_the_threads(Spans.listed(context, syncs)),
            stalls,
            read("category = 'python_function'").named(users_frame),
            read("category = 'user_annotation' AND name NOT GLOB 'ProfilerStep#*'"),
        )


@dataclass
class HostPieces:
    """In order of thread and time. A thread's pieces follow each other without a gap."""

    at: Intervals
    labels: list[Label]
    label: Column
    # The work that a piece waited for until its start, or NONE, and whether that was inferred.
    woken_by: Column
    inferred: Mask
    is_idle: Mask

    def before(self, thread: Column, time: Column) -> Column:
        """The piece of each thread that leads up to each time, or NONE."""
        found = np.full(len(time), NONE)
        for each in np.unique(self.at.thread).tolist():
            own, here = np.flatnonzero(self.at.thread == each), thread == each
            found[here] = pick(own, np.searchsorted(self.at.start[own], time[here]) - 1)
        return found


def cut_host(
    context: Context,
    spans: HostSpans,
    work: WorkPieces,
    threads: Column,
    bounds: Column,
    launched: Intervals,
) -> HostPieces:
    """`bounds` are times at which every thread is cut, such as the ends of the trace.

    A thread is also cut where it has `launched` work, which from then on waits without it.
    """
    summary = context.loaded.summary
    allocations = spans.calls.named(accelerators.is_allocation)
    compiles = spans.stalls[kinds.COMPILE]
    bounds = np.concatenate([bounds, compiles.at.start, compiles.at.end])
    everywhere = Intervals(np.repeat(threads, len(bounds)), *[np.tile(bounds, len(threads))] * 2)
    active = [spans.ops.at, spans.stalls[kinds.INPUT].at, spans.calls.at, spans.syncs.at]
    waits, recorded = _waits(spans, work, _between([everywhere, *active]), summary.producer)
    drained = _after_syncs(spans, waits.only(np.arange(recorded)))
    layers = (
        waits,
        spans.stalls[kinds.INPUT],
        allocations,
        spans.ops,
        spans.annotations,
        spans.frames,
        drained,
        spans.syncs,
    )
    at = _between([everywhere, launched, *(layer.at for layer in layers)])

    holders = [
        innermost(compiles.at, at.on_one_thread()),
        *(innermost(each.at, at) for each in layers),
    ]
    named = list(zip((compiles, *layers), holders, strict=True))
    names = [pick(layer.name, holder) for layer, holder in named]
    wait, op = holders[1], holders[4]
    is_sync, is_launching = (wait != NONE) & (wait < recorded), _is_launching(at, spans, work)
    first, label = _distinct(np.stack([*names, is_sync, is_launching]))
    ops_compute = summary.producer == "pytorch" and not summary.has_device_work
    described = zip(*(layer.each(str, holder[first]) for layer, holder in named), strict=True)
    flags = zip(is_sync[first].tolist(), is_launching[first].tolist(), strict=True)
    labels = [
        _label(*each, is_sync=sync, is_launching=launching, ops_compute=ops_compute)
        for each, (sync, launching) in zip(described, flags, strict=True)
    ]

    # A wait ends where the next piece begins.
    ended = np.append(NONE, np.where(pick(waits.at.end, wait) == at.end, wait, NONE)[:-1])
    ended[np.append(True, np.diff(at.thread) != 0)] = NONE
    # Gloo's span may seem to close within a wait that came before its own launch.
    ended[pick(work.start, pick(waits.id, ended)) >= at.start] = NONE
    return HostPieces(at, labels, label, pick(waits.id, ended), ended >= recorded, op == NONE)


def _is_launching(at: Intervals, spans: HostSpans, work: WorkPieces) -> Mask:
    holder = innermost(at, spans.calls.at.only(np.isin(spans.calls.id, work.launch)))
    launches = np.bincount(holder[holder != NONE], minlength=len(at.start))
    return launches * kinds.LONG_NS >= at.end - at.start


def _distinct(rows: Column) -> tuple[Column, Column]:
    """The first column of each kind, and every column's kind."""
    key = np.zeros(rows.shape[1], np.int64)
    for row in rows:
        key = np.unique(key * (row.max(initial=0) + 2) + row + 1, return_inverse=True)[1]
    return np.unique(key, return_index=True)[1], key


def _label(
    compiling: str | None,
    wait: str | None,
    loading: str | None,
    allocating: str | None,
    op: str | None,
    annotation: str | None,
    frame: str | None,
    after_sync: str | None,
    sync: str | None,
    *,
    is_sync: bool,
    is_launching: bool,
    ops_compute: bool,
) -> Label:
    line = str(users_frame(frame)) if frame else None
    if compiling:
        return Label(kinds.COMPILE, compiling, line)
    if loading:
        return Label(kinds.INPUT, loading, line)
    # The path enters an inferred wait only at a launch inside it, before which the host was busy.
    if wait and accelerators.is_copy(wait):
        return Label(kinds.TRANSFER, wait, line)
    if wait and is_sync:
        return Label(kinds.QUEUED, wait, line)
    if allocating:
        return Label(kinds.ALLOCATOR, allocating, line)
    if op and ops_compute and not _WAITING_OP.match(op):
        return Label(kinds.COMPUTE, op, line)
    is_users = annotation and annotation != JAX_STEP
    outside = f"{kinds.PYTHON} in {annotation}" if is_users else kinds.PYTHON
    return Label(kinds.LAUNCH, op or sync or outside, line, after_sync, is_launching)


def _between(layers: list[Intervals]) -> Intervals:
    """The stretches between one edge of any of these intervals and the next on its thread."""
    thread = np.concatenate([layer.thread for layer in layers] * 2)
    time = np.concatenate([*(layer.start for layer in layers), *(layer.end for layer in layers)])
    order = np.lexsort((time, thread))
    thread, time = thread[order], time[order]
    kept = (thread[1:] == thread[:-1]) & (time[1:] > time[:-1])
    return Intervals(thread[:-1][kept], time[:-1][kept], time[1:][kept])


def _waits(
    spans: HostSpans, work: WorkPieces, stretches: Intervals, producer: str
) -> tuple[Spans, int]:
    """Every wait, with its work's position as its id, and how many lead as recorded syncs."""
    apart = work.device != COLLECTIVE_THREADS
    found: list[tuple[Waits, Spans | None]] = [
        (host_waits.ended_within(work, apart, spans.syncs.at), spans.syncs)
    ]
    calls = spans.calls.only(innermost(spans.syncs.at, spans.calls.at) == NONE)
    implicit = calls.named(lambda name: accelerators.is_copy(name) or name.endswith("Free"))
    found.append((host_waits.woken_by(work, apart, implicit.at), implicit))
    launches = calls.named(accelerators.is_launch)
    length = launches.at.end - launches.at.start
    usual = np.zeros(len(launches.names), np.int64)
    for name in np.unique(launches.name).tolist():
        usual[name] = np.percentile(length[launches.name == name], 10)
    found.append((host_waits.held_up_by(work, apart, launches.at, usual[launches.name]), launches))

    busy = spans.ops.named(lambda name: not _WAITING_OP.match(name))
    quiet = innermost(spans.syncs.at, stretches) == NONE
    quiet &= innermost(spans.stalls[kinds.INPUT].at, stretches) == NONE
    idle = stretches.only(quiet & (innermost(busy.at, stretches) == NONE))
    if producer == "pytorch":
        found.append((host_waits.woken_by(work, ~apart, idle, _CLOSING_NS), None))
    else:  # JAX blocks inside a call when too many are queued, and often records no sync at all.
        jitted = spans.ops.named(xla.JIT_CALL.match)
        found.append((host_waits.woken_by(work, apart, jitted.at), jitted))
        found.append((host_waits.woken_by(work, apart, idle), None))
    names: list[str] = []
    for waits, inside in found:
        names += (
            map(str, inside.each(str, waits.source)) if inside else ["a wait"] * len(waits.work)
        )
    at = Intervals(*map(np.concatenate, zip(*(waits.at for waits, _ in found), strict=True)))
    awaited = np.concatenate([waits.work for waits, _ in found])
    return Spans.of(awaited, at, names), len(found[0][0].work)


def _after_syncs(spans: HostSpans, waits: Spans) -> Spans:
    """A blocking call costs the host its lead, which was at most as long as the call blocked."""
    at = waits.at
    ops = spans.ops.each(str, innermost(spans.ops.at, at))
    lines = spans.frames.each(users_frame, innermost(spans.frames.at, at))
    sites = [
        (op or waits.names[name]) + (f" at {line}" if line else "")
        for name, op, line in zip(waits.name.tolist(), ops, lines, strict=True)
    ]
    return Spans.of(waits.id, Intervals(at.thread, at.end, 2 * at.end - at.start), sites)
