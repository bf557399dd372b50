"""Gives each piece of PyTorch's compute time to one op, so that nested ops count once.

aten::linear                   has no formula
  aten::addmm                  the outermost op that has one: it takes everything inside it
    aten::copy_
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from traceq.base.coded import Coded, combined, distinct_rows
from traceq.costs import pytorch
from traceq.costs.cost import UNKNOWN, Cost
from traceq.costs.kernel_names import element_type
from traceq.formats.events import Column, Mask
from traceq.model.code import Calls, Op, Units
from traceq.model.spans import Spans
from traceq.producers.events import Args, Events
from traceq.work.nesting import NONE, look_up, pick

ARGS = "Input Dims", "Input dims", "Input type", "Input Strides", "Concrete Inputs"


def group(events: Events, ops: Spans, units: Units, op_of_unit: Column) -> Calls:
    """`op_of_unit` is the id of the op that launched each unit, or of the unit itself."""
    # On a device, most ops neither launch a kernel nor have a formula, and are left out.
    matters = ops.name.where(pytorch.formula_for) | np.isin(ops.id, op_of_unit)
    matters &= events.outline.dur[ops.id] >= 0
    ops = ops if matters.all() else ops.only(matters)
    parent, args = ops.parent, events.args(ops.id, *ARGS)
    computes = np.flatnonzero(~units.communicates)
    computes = computes[np.argsort(units.start[computes], kind="stable")]
    op = look_up(ops.id, op_of_unit[computes])

    # The type of the tensors in a list is not recorded, but the first kernel's name may say it.
    first = np.full(len(ops), len(op))
    for around in _outwards(parent, op):
        np.minimum.at(first, around[around != NONE], np.flatnonzero(around != NONE))
    dtype = units.name.map(element_type).distinct().only(pick(computes, first))
    cost = combined(_cost, ops.name, args, dtype).distinct()
    owner = _owners(ops, parent, cost.where(lambda each: each != UNKNOWN))

    caller = np.where(pick(owner, op) == NONE, op, pick(owner, op))
    device = np.unique(units.device[computes], return_inverse=True)[1]
    alone = np.where(op == NONE, np.arange(len(op)), NONE)
    leader, call = distinct_rows(caller, device, alone)
    of_unit = np.full(len(units.id), NONE)
    of_unit[computes] = call
    caller, kernel = caller[leader], units.name.only(np.where(op == NONE, computes, NONE)[leader])
    shapes = args.map(_shapes).distinct().only(caller)
    costs = cost.only(pick(owner, caller))
    return Calls(of_unit, combined(_op, ops.name.only(caller), kernel, shapes, costs))


def _op(name: str | None, kernel: str | None, shapes: str | None, cost: Cost | None) -> Op:
    return Op(name or kernel or "", shapes, cost or UNKNOWN)


def _cost(name: str, args: Args, dtype: str | None) -> Cost:
    """An op that holds no work has no type, and no cost."""
    return UNKNOWN if dtype is None else pytorch.cost_of(name, args, dtype)


def _shapes(args: Args) -> str | None:
    def tensors(value: Any) -> Iterator[str]:
        if isinstance(value, list) and value:
            if any(isinstance(item, list) for item in value):
                yield from (text for item in value for text in tensors(item))
            else:
                yield f"[{','.join(map(str, value))}]"

    return " ".join(tensors(args.get("Input Dims") or args.get("Input dims"))) or None


def _outwards(parent: Column, ops: Column) -> Iterator[Column]:
    """Those ops, then their parents, and so on until none has one."""
    while (ops != NONE).any():
        yield ops
        ops = pick(parent, ops)


def _owners(ops: Spans, parent: Column, has_cost: Mask) -> Column:
    """For each op, the position of the op whose cost covers it, or NONE."""
    costed = np.append(has_cost, False)
    nearest = np.full(len(ops), NONE)
    for around in _outwards(parent, np.where(has_cost, parent, NONE)):
        nearest = np.where((nearest == NONE) & costed[around], around, nearest)
    inner = np.flatnonzero(nearest != NONE)
    outer: Coded[str] = ops.name.only(nearest[inner])
    hands_over = combined(pytorch.hands_over, outer, ops.name.only(inner)).where(bool)
    costed[nearest[inner[hands_over]]] = False
    owner = np.full(len(ops), NONE)
    for around in _outwards(parent, np.arange(len(ops))):
        owner = np.where(costed[around], around, owner)
    return owner
