"""Finds the innermost span of some kind around each launch. A join would try every pair."""

from collections.abc import Iterable

import numpy as np

from traceq.formats.events import Column
from traceq.query.tables.autograd import find_nodes
from traceq.query.tables.context import Context, Rows
from traceq.query.tables.spans import Spans
from traceq.work.nesting import NONE, ROUNDING_NS, Intervals, innermost


def annotations(context: Context) -> Rows:
    """A launch on autograd's thread is also inside what the caller of `backward()` is inside."""
    own = dict(_around_launches(context, "_annotation_holder"))
    holder_ids, holders = _intervals(context, "_annotation_holder")
    launch_ids, launches = _intervals(context, "_launch")
    threads = find_nodes(Spans.read(context, "category = 'cpu_op'")).at.thread
    moved, waiting = np.isin(launches.thread, threads), ~np.isin(holders.thread, threads)
    holder = innermost(holders.only(waiting).on_one_thread(), launches.only(moved).on_one_thread())
    held = holder != NONE
    outer = launch_ids[moved][held].tolist(), holder_ids[waiting][holder[held]].tolist()
    return list((dict(zip(*outer, strict=True)) | own).items())


def modules(context: Context) -> Rows:
    return _around_launches(context, "_module_holder")


def collectives(context: Context) -> Rows:
    for role in ("call", "record", "c10d"):
        for pair in _around_launches(context, f"_{role}_holder"):
            yield role, *pair


def _around_launches(context: Context, view: str) -> Iterable[tuple[int, int]]:
    holder_ids, holders = _intervals(context, view)
    if not len(holder_ids):
        return []
    launch_ids, launches = _intervals(context, "_launch")
    holder = innermost(holders, launches, ROUNDING_NS)
    held = holder != NONE
    return zip(launch_ids[held].tolist(), holder_ids[holder[held]].tolist(), strict=True)


def _intervals(context: Context, table: str) -> tuple[Column, Intervals]:
    ids, *columns = context.integers(
        f"SELECT id, thread_id, ts, ts + dur FROM {table} ORDER BY id", 4
    )
    return ids, Intervals(*columns)
