"""Finds the user's code behind PyTorch's work, from the spans around each launch or op."""

import re

import numpy as np

from traceq.base.coded import Coded, combined
from traceq.formats import categories
from traceq.formats.events import Column
from traceq.model.code import Place, Units
from traceq.model.spans import Spans
from traceq.model.steps import Steps
from traceq.producers.events import Events
from traceq.producers.kineto.autograd import SEQUENCE, Autograd, read_autograd
from traceq.producers.kineto.work import is_communication_op
from traceq.vocabulary import work_categories
from traceq.vocabulary.frames import users_frame
from traceq.vocabulary.inputs import is_input
from traceq.work.nesting import NONE, ROUNDING_NS, Intervals, innermost, pick

ARGS = (SEQUENCE,)
MODULE = "nn.Module: "
_PHASES = ("forward", "backward", "recompute", "optimizer", "other")
_FORWARD, _BACKWARD, _RECOMPUTE, _OPTIMIZER, _OTHER = range(len(_PHASES))
_OPTIMIZER_SPAN = re.compile(r"Optimizer\.(step|zero_grad)#|torch/optim/\S+: step$")


def own_times(events: Events, ops: Spans, steps: Steps) -> Units:
    """Each op with the time in which no other op runs inside it."""
    own, parent = events.outline.dur[ops.id].clip(0), ops.parent
    np.subtract.at(own, parent[parent != NONE], own[parent != NONE].copy())
    asks = ops.named(lambda name: is_communication_op(name) or re.match("_?c10d|gloo:", name))
    none, start = np.full(len(ops), NONE), ops.at.start
    return Units(
        ops.id, ops.name, asks.holds(ops.at), none, steps.at(start), start, own.clip(0), none
    )


def places(events: Events, ops: Spans, units: Units, sites: Intervals) -> Coded[Place]:
    # Ascend records annotations as ops.
    kinds = categories.PYTHON, categories.ANNOTATION
    around = events.on_host(lambda k: k.category in kinds or k.name.startswith("Optimizer."))
    autograd = read_autograd(events, ops)
    modules = around.named(lambda name: name.startswith(MODULE))
    node = innermost(autograd.nodes.at, sites, ROUNDING_NS)
    phases = _phases(sites, node, autograd, modules, around)

    # Backward work is put where its forward op was called, or else where `backward()` was.
    forward = np.where(phases == _BACKWARD, pick(autograd.forward_of, node), NONE)
    pairs = zip(sites, autograd.recorded.at, strict=True)
    origins = Intervals(*(np.where(forward == NONE, own, pick(it, forward)) for own, it in pairs))
    frames = around.named(users_frame)
    frame = innermost(frames.at, origins, ROUNDING_NS)
    waiting = innermost(frames.at, autograd.on_calling_thread(origins, frames), ROUNDING_NS)
    lines = frames.name.only(np.where(frame == NONE, waiting, frame))

    wholes = ops.named(lambda name: work_categories.of_op(name) in work_categories.ENCLOSING)
    by_op = (each.around(sites, ROUNDING_NS).map(work_categories.of_op) for each in (ops, wholes))
    by_name = units.name.map(work_categories.of_kernel)
    kinds_of_work = (each.distinct() for each in (*by_op, by_name))
    where = phases, _scopes(modules, origins), lines
    return combined(_place, units.communicates, *where, *kinds_of_work).distinct()


def _place(
    communicates: bool,
    phase: int,
    scope: str | None,
    frame: str | None,
    by_op: str | None,
    by_outer_op: str | None,
    by_name: str | None,
) -> Place:
    by_op = (by_outer_op or by_op) if by_op in (None, "elementwise", "reduction") else by_op
    category = "optimizer" if phase == _OPTIMIZER else by_op or by_name or "other"
    line = users_frame(frame) if frame else None
    return Place("communication" if communicates else category, _PHASES[phase], scope, line)


def _phases(
    sites: Intervals, node: Column, autograd: Autograd, modules: Spans, around: Spans
) -> Column:
    optimizers, nodes = around.named(_OPTIMIZER_SPAN.match), autograd.nodes.at
    phases = np.full(len(node), _FORWARD)
    if len(autograd.nodes):
        # What follows the backward pass or the optimizer, such as clipping, is no forward work.
        calls = modules.at.start[innermost(nodes, modules.at) == NONE]
        forwards = np.concatenate([autograd.recorded.at.start[~autograd.recomputed], calls])
        if len(forwards):
            others = np.concatenate([nodes.start, optimizers.at.start])
            phases[_latest(others, sites.start) > _latest(forwards, sites.start)] = _OTHER
        own_threads = np.setdiff1d(nodes.thread, autograd.calling_thread(around))
        phases[np.isin(sites.thread, own_threads)] = _BACKWARD
    # An optimizer may be given a closure, which runs the forward and the backward pass inside it.
    holder = innermost(optimizers.at, sites, ROUNDING_NS)
    closure_end = _latest(nodes.end, optimizers.at.end)
    updates = (holder != NONE) & ((sites.start >= pick(closure_end, holder)) | (phases == _OTHER))
    phases[(sites.thread == NONE) | around.named(is_input).holds(sites, ROUNDING_NS)] = _OTHER
    phases[updates] = _OPTIMIZER
    # An optimizer that runs inside the backward pass stays one.
    node_start = pick(nodes.start, node)
    in_node = (node != NONE) & (node_start > pick(optimizers.at.start, holder, -(1 << 62)))
    phases[in_node] = _BACKWARD
    for again in (autograd.recorded.only(autograd.recomputed), modules):
        holder = innermost(again.at, sites, ROUNDING_NS)
        phases[in_node & (pick(again.at.start, holder) > node_start)] = _RECOMPUTE
    return phases


def _latest(starts: Column, times: Column) -> Column:
    ordered = np.sort(starts)
    return pick(ordered, np.searchsorted(ordered, times, "right") - 1)


def _scopes(modules: Spans, sites: Intervals) -> Coded[str]:
    """The classes of the modules around each site, from the outermost."""
    parent = modules.parent.tolist()
    classes = modules.name.map(
        lambda name: re.sub(r"^nn.Module: |_\d+$", "", name).replace("/", " ")
    )
    paths = [""] * len(parent)
    for at in modules.at.parents_first().tolist():
        paths[at] = classes[at] if parent[at] == NONE else f"{paths[parent[at]]}/{classes[at]}"
    return Coded.of(paths).only(innermost(modules.at, sites, ROUNDING_NS))
