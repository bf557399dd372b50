"""Builds one trace's graph of what waited for what, and walks it on its own."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from traceq.formats.events import Column
from traceq.path import graph as kinds
from traceq.path.graph import Graph, Header, Label, Traits, Window
from traceq.path.walk import Member, Segment, walk
from traceq.path.work_links import XLA_THREADS, EventWaits, WorkPieces, link_work
from traceq.query.tables.autograd import find_nodes
from traceq.query.tables.context import Context, Rows
from traceq.query.tables.path_host import HostPieces, HostSpans, cut_host
from traceq.query.tables.spans import Spans
from traceq.work.nesting import NONE, Intervals, look_up, pick

_KINDS = (kinds.COMPUTE, kinds.COMMUNICATION, kinds.TRANSFER)
_COMPILED = re.compile(r"triton_(poi|red|per|tem)_|Torch-Compiled Region|CompiledFunction")
# One request to the engine is capped at 64 MiB.
_PART_BYTES = 8 << 20


def stored(context: Context) -> Rows:
    data = build(context).to_bytes()
    return [(at, data[at : at + _PART_BYTES]) for at in range(0, len(data), _PART_BYTES)]


def segments(context: Context) -> Rows:
    for segment in _own_path(context):
        label, work = segment.label, None if segment.work == NONE else segment.work
        step = segment.window.step, segment.window.step_id
        described = label.kind, label.name, segment.start, segment.end - segment.start, work
        yield *step, *described, segment.inferred, label.line, label.after_sync


def time_on_path(context: Context) -> Rows:
    totals: dict[tuple[int | None, str | None], int] = defaultdict(int)
    for segment in _own_path(context):
        if segment.label.kind == kinds.COMPUTE:
            key = (None, segment.label.name) if segment.work == NONE else (segment.work, None)
            totals[key] += segment.end - segment.start
    return [(*key, total) for key, total in totals.items()]


def _own_path(context: Context) -> Iterator[Segment]:
    parts = context.query("SELECT data FROM _path_graph ORDER BY part").column("data")
    return walk([Member(Graph.from_bytes(b"".join(parts)))])


def build(context: Context) -> Graph:
    work, named, kind = _read_work(context)
    is_pytorch = context.loaded.summary.producer == "pytorch"
    of_xla = "category IS NULL AND depth <= 1 OR name GLOB 'PjitFunction(*'"
    of_pytorch = "category = 'cpu_op' AND name NOT GLOB 'ProfilerStep#*'"
    ops = Spans.read(context, of_pytorch if is_pytorch else f"({of_xla})")
    main = _main_thread(context, ops, work)
    # Autograd's threads and any that launch work have pieces. JAX's helpers act for its caller.
    nodes = find_nodes(ops)
    launching = work.thread[work.launch != NONE] if is_pytorch else work.thread[:0]
    threads = np.unique(np.concatenate([[main], nodes.at.thread, launching]))
    spans = HostSpans.read(context, ops, threads)
    ((first, last),) = context.query("SELECT first, last FROM _path_bounds").rows
    windows = context.query("SELECT step_id, step, ts, ts + dur FROM ml_window WHERE is_whole").rows
    windows = windows or [(None, None, first, last)] * (last > first)
    bounds = [
        min([first, *(each[2] for each in windows)]),
        max([last, *(each[3] for each in windows)]),
    ]

    count = len(work.id)
    links = link_work(work, EventWaits(*context.integers("SELECT * FROM _event_wait", 5)))
    thread = np.where(np.isin(work.thread, threads) & (work.launch != NONE), work.thread, main)
    handed_over = Intervals(thread, links.ready, links.ready)
    handed_over = handed_over.only((links.after == NONE) & (links.ready > bounds[0]))
    host = cut_host(context, spans, work, threads, np.array(bounds) + np.array([0, 1]), handed_over)
    on_host = _numbered_after(count, host.before(thread, links.ready))
    host_after, host_inferred = _link_host(host, nodes, spans, main, count)
    keys, label = np.unique(named.name * len(_KINDS) + kind, return_inverse=True)
    labels = [
        Label(_KINDS[key % len(_KINDS)], named.names[key // len(_KINDS)]) for key in keys.tolist()
    ]
    origin = context.loaded.summary.origin_ns or 0
    header = Header(labels + host.labels, [], {}, origin, _traits(context, named, ops, spans))
    graph = Graph(
        header,
        np.concatenate([work.start, host.at.start]),
        np.concatenate([_ends(work, links.after), host.at.end]),
        np.concatenate([label, host.label + len(labels)]),
        np.concatenate([np.where(links.after == NONE, on_host, links.after), host_after]),
        np.concatenate([links.inferred, host_inferred]).astype(np.int64),
        np.concatenate([work.id, np.full(len(host.label), NONE)]),
    )
    header.windows = _windows(windows, work, host, main)
    header.collectives = _join_collectives(context, graph, work)
    return graph


def _read_work(context: Context) -> tuple[WorkPieces, Spans, Column]:
    *columns, kind, hashes = context.integers("SELECT * FROM _path_work", 12)
    order = np.lexsort((columns[0], columns[4], columns[3]))
    work = WorkPieces(*(column[order] for column in columns))
    at = Intervals(work.stream, work.start, work.end)
    return work, Spans.by_hash(context, work.id, at, hashes[order]), kind[order]


def _main_thread(context: Context, ops: Spans, work: WorkPieces) -> int:
    """The thread with the steps' markers, or else with most launches or ops."""
    marked = context.query("SELECT thread_id FROM _step_thread").rows
    nodes = find_nodes(ops)
    others = ops.at.thread[~np.isin(ops.at.thread, nodes.at.thread)]
    launching = work.thread[(work.launch != NONE) & ~np.isin(work.thread, nodes.at.thread)]
    jitted = ops.named(lambda name: name.startswith("PjitFunction(")).at.thread
    candidates = (jitted, launching, others, ops.at.thread)
    threads = next((each for each in candidates if len(each)), np.zeros(1, np.int64))
    return int(marked[0][0] if marked else np.bincount(threads).argmax())


def _numbered_after(count: int, pieces: Column) -> Column:
    """In the graph, the host's pieces come after the work's."""
    return np.where(pieces == NONE, NONE, pieces + count)


def _ends(work: WorkPieces, after: Column) -> Column:
    """On the CPU, an op's span closes when it has handed its work to other threads."""
    follows = (work.device == XLA_THREADS) & (after != NONE)
    follows &= pick(work.launch, after) == work.launch
    end = work.end.copy()
    np.maximum.at(end, after[follows], work.start[follows])
    return end


def _link_host(
    host: HostPieces, nodes: Spans, spans: HostSpans, main: int, count: int
) -> tuple[Column, Column]:
    thread, start, _ = host.at
    after = np.where(np.append(False, np.diff(thread) == 0), np.arange(len(start)) - 1, NONE)
    inferred = host.inferred & (host.woken_by != NONE)
    # The caller of `backward()` and autograd's threads take turns.
    busy = spans.ops.only(
        np.isin(spans.ops.at.thread, nodes.at.thread) | (spans.ops.at.thread == main)
    )
    by_end = np.argsort(busy.at.end, kind="stable")
    resumes = np.flatnonzero((after != NONE) & ~host.is_idle & np.append(False, host.is_idle[:-1]))
    resumes = resumes[np.isin(thread[resumes], busy.at.thread)]
    latest = pick(by_end, np.searchsorted(busy.at.end[by_end], start[resumes], "right") - 1)
    other = pick(busy.at.thread, latest, main)
    hands_over = other != thread[resumes]
    resumes, other = resumes[hands_over], other[hands_over]
    after[resumes], inferred[resumes] = host.before(other, start[resumes]), True
    return np.where(host.woken_by == NONE, _numbered_after(count, after), host.woken_by), inferred


def _windows(
    rows: list[tuple[int, ...]], work: WorkPieces, host: HostPieces, main: int
) -> list[Window]:
    end = np.array([row[3] for row in rows], np.int64)
    by_work = look_up(work.end, end)
    on_host = _numbered_after(len(work.id), host.before(np.full(len(end), main), end))
    last = np.where(by_work == NONE, on_host, by_work).tolist()
    return [Window(row[0], row[1], row[2], row[3], at) for row, at in zip(rows, last, strict=True)]


def _join_collectives(context: Context, graph: Graph, work: WorkPieces) -> dict[int, list[int]]:
    """A collective among one process's devices counts from the last device's arrival."""
    rows = context.query(
        "SELECT first_id, id, done_id FROM _path_collective ORDER BY first_id"
    ).rows
    pieces = look_up(work.id, np.array([row[1:] for row in rows], np.int64).reshape(-1))
    groups: dict[int, list[int]] = defaultdict(list)
    waits: dict[int, list[int]] = defaultdict(list)
    for (first_id, *_), (piece, done) in zip(rows, pieces.reshape(-1, 2).tolist(), strict=True):
        groups[first_id] += [piece] * (piece != NONE)
        waits[first_id] += [done] * (done != NONE)
    # Each TPU has a clock of its own, so their arrivals cannot be compared.
    for group in groups.values() if graph.header.traits.device != "TPU" else ():
        last = max(group, key=graph.start.__getitem__, default=NONE)
        for piece in group:
            if graph.end[piece] > graph.start[last]:
                graph.start[piece], graph.after[piece] = graph.start[last], graph.after[last]
    return {key: group + waits[key] for key, group in groups.items() if group}


def _traits(context: Context, named: Spans, ops: Spans, spans: HostSpans) -> Traits:
    summary = context.loaded.summary
    graphs = spans.calls.named(lambda name: "GraphLaunch" in name)
    on_tpu = any("/device:TPU" in (track.process_name or "") for track in context.loaded.tracks)
    leads = context.query(
        "SELECT timed.ts - ml_step.ts FROM ml_window AS timed JOIN ml_step USING (step_id) "
        "WHERE timed.is_whole ORDER BY step_id LIMIT 1"
    )
    return Traits(
        producer=summary.producer,
        device="TPU" if on_tpu else "GPU" if summary.has_device_work else None,
        is_compiled=any(map(_COMPILED.match, [*named.names, *ops.names])),
        uses_graphs=len(graphs.id) > 0,
        has_stacks=len(spans.frames.id) > 0,
        lead_ns=leads.rows[0][0] if leads.rows else 0,
    )
