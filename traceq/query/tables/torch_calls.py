"""Gives each piece of PyTorch's compute time to one op, so that nested ops count once.

aten::linear                   has no formula
  aten::addmm                  the outermost op that has one: it takes everything inside it
    aten::copy_
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from traceq.costs import pytorch
from traceq.costs.cost import UNKNOWN, Cost
from traceq.costs.kernel_names import element_type
from traceq.engine.sqltext import literal
from traceq.query.tables.context import Context
from traceq.query.tables.op_calls import OpCall, Piece
from traceq.work.nesting import NONE, Intervals, parents


class _Op(NamedTuple):
    id: int
    name: str
    inputs: int | None
    thread: int
    ts: int
    dur: int
    step_id: int | None
    is_communication: bool


def torch_calls(context: Context) -> list[OpCall]:
    has_device = context.loaded.summary.has_device_work
    ops = _ops(context, has_device)
    times = np.array([(op.thread, op.ts, op.ts + op.dur) for op in ops], np.int64)
    parent: list[int] = parents(Intervals(*times.reshape(-1, 3).T)).tolist()
    pieces = list(_kernels(context, ops) if has_device else _own_times(ops, parent))
    costs = _costs(context, ops, parent, pieces)
    owners = _owners(ops, parent, costs)
    shapes = dict(_rows(context, "SELECT arg_set_id, shapes FROM ml_shape"))

    calls: dict[tuple[int, int | None], OpCall] = {}
    alone = []
    for at, piece in pieces:
        if at == NONE:
            alone.append(OpCall(piece.name, pieces=[piece]))
            continue
        owner = at if owners[at] == NONE else owners[at]
        if (key := (owner, piece.device)) not in calls:
            cost = UNKNOWN if owners[at] == NONE else costs[owner]
            calls[key] = OpCall(ops[owner].name, shapes.get(ops[owner].inputs), cost)
        calls[key].pieces.append(piece)
    return [*calls.values(), *alone]


def _rows(context: Context, sql: str) -> list[Any]:
    return list(context.query(sql).rows)


def _ops(context: Context, has_device: bool) -> list[_Op]:
    """On a device, most ops neither launch a kernel nor have a formula, and are left out."""
    sql = "SELECT * FROM _torch_op"
    if has_device:
        names = (name for (name,) in _rows(context, "SELECT name FROM _slice_name"))
        known = ",".join(literal(name) for name in names if pytorch.formula_for(name))
        sql += f" WHERE +name IN ({known}) OR +id IN (SELECT op_id FROM _device_event)"
    return [_Op(*row) for row in _rows(context, f"{sql} ORDER BY ts, dur DESC, id")]


def _kernels(context: Context, ops: list[_Op]) -> Iterator[tuple[int, Piece]]:
    """Each with the position of the op that launched it."""
    position = {op.id: at for at, op in enumerate(ops)}
    sql = """SELECT op_id, id, name, device, step_id, dur FROM _device_event
        WHERE kind = 'compute' ORDER BY ts, id"""
    for op_id, *piece in _rows(context, sql):
        yield position.get(op_id, NONE), Piece(*piece)


def _own_times(ops: list[_Op], parent: list[int]) -> Iterator[tuple[int, Piece]]:
    own = [op.dur for op in ops]
    communicates = [op.is_communication for op in ops]
    for at, op in enumerate(ops):
        if parent[at] != NONE:
            own[parent[at]] -= op.dur
            communicates[at] |= communicates[parent[at]]
    for at, op in enumerate(ops):
        if not communicates[at]:
            yield at, Piece(op.id, op.name, None, op.step_id, max(own[at], 0))


def _costs(
    context: Context, ops: list[_Op], parent: list[int], pieces: list[tuple[int, Piece]]
) -> dict[int, Cost]:
    """By position, for the ops that have a formula and hold some of the work."""
    kernel_of: dict[int, str] = {}
    for at, piece in pieces:
        while at != NONE and at not in kernel_of:
            kernel_of[at], at = piece.name, parent[at]
    wanted = [at for at in kernel_of if pytorch.formula_for(ops[at].name)]
    args = context.args(ops[at].inputs for at in wanted)

    @cache
    def cost_of(name: str, inputs: int | None, kernel: str) -> Cost:
        return pytorch.cost_of(name, args(inputs), element_type(kernel))

    costs = ((at, cost_of(ops[at].name, ops[at].inputs, kernel_of[at])) for at in wanted)
    return {at: cost for at, cost in costs if cost != UNKNOWN}


def _owners(ops: list[_Op], parent: list[int], costs: dict[int, Cost]) -> list[int]:
    """For each op, the position of the op whose cost covers it, or NONE. Parents come first."""
    around = [NONE] * len(ops)
    handed_over = set()
    for at, op in enumerate(ops):
        outer = parent[at]
        around[at] = outer if outer in costs or outer == NONE else around[outer]
        if at in costs and around[at] != NONE and pytorch.hands_over(ops[around[at]].name, op.name):
            handed_over.add(around[at])
    owners = [NONE] * len(ops)
    for at, outer in enumerate(parent):
        if outer != NONE and owners[outer] != NONE:
            owners[at] = owners[outer]
        elif at in costs and at not in handed_over:
            owners[at] = at
    return owners
