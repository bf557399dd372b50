"""What the host waits for, and its ops' own time."""

import numpy as np

from traceq.base.coded import Coded
from traceq.engine.inserts import Columns, Rows
from traceq.formats import categories
from traceq.model import labels
from traceq.model.spans import merged
from traceq.producers.host import lines_at
from traceq.query.tables.context import Context, or_null
from traceq.vocabulary import roles
from traceq.work.nesting import NONE, innermost, pick


def inputs(context: Context) -> Rows:
    model = context.model
    _, start, end = merged(model.host.stalls[labels.INPUT].at.on_one_thread())
    return Columns((start, end - start, or_null(model.steps.at(end - 1))))


def compiles(context: Context) -> Rows:
    spans, frames = context.model.compiles
    _, start, end = spans.at
    step = or_null(context.model.steps.at(start))
    return Columns((spans.name, start, end - start, step, Coded.of(frames)))


def syncs(context: Context) -> Rows:
    model, calls = context.model, context.model.host.syncs
    names = set(calls.name.values)
    others = model.events.on_host(lambda kind: kind.role != roles.CALL and kind.name not in names)
    others = others.only(np.isin(others.at.thread, calls.at.thread))
    parent = context.ids(pick(others.id, innermost(others.at, calls.at)))
    _, start, end = calls.at
    where = parent, or_null(model.steps.at(start)), lines_at(model.host, calls.at)
    return context.table(calls.id, calls.name, start, end - start, end, *where)


def beneath_notes(context: Context) -> Rows:
    events = context.model.events
    notes = categories.ANNOTATION, categories.PYTHON
    counted = events.on_host(lambda kind: kind.category == categories.OP or kind.role == roles.CALL)
    counted = events.finished(counted)
    holder = innermost(counted.at, events.on_host(lambda kind: kind.category in notes).at)
    holders = np.unique(holder[holder != NONE])
    parent = counted.parent if len(holders) else counted.id * 0 + NONE
    inside = np.bincount(parent + 1, counted.at.end - counted.at.start, len(counted) + 1)[1:]
    return context.table(counted.id[holders], inside[holders])
