"""PyTorch's backward pass: which ops belong to it, and the forward op that each one is for."""

import re
from dataclasses import dataclass

import numpy as np

from traceq.formats.events import Column, Mask, as_integer
from traceq.model.spans import Spans
from traceq.producers.events import Events
from traceq.work.nesting import NONE, Intervals, innermost, look_up, pick

SEQUENCE = "Sequence number"
_NODE = "autograd::engine::evaluate_function"
# Before PyTorch 1.10, nothing stood around a node.
_BARE_NODE = re.compile(r"\w+Backward\d*$|torch::autograd::")


@dataclass
class Autograd:
    nodes: Spans
    # The ops that ran with gradients enabled, and so have a sequence number.
    recorded: Spans
    # For each node, its position in `recorded`, or NONE.
    forward_of: Column
    # Those of `recorded` that run inside a node, as a checkpoint makes them.
    recomputed: Mask

    def calling_thread(self, others: Spans) -> int:
        """The thread that calls `backward()`, or else the one with most of these spans."""
        threads = self.recorded.at.thread[~self.recomputed]
        threads = threads if len(threads) else others.at.thread
        return int(np.bincount(threads).argmax()) if len(threads) else NONE

    def on_calling_thread(self, sites: Intervals, others: Spans) -> Intervals:
        """The same times, moved from autograd's own threads to the thread that waits for them."""
        moved = np.isin(sites.thread, self.nodes.at.thread)
        return sites._replace(thread=np.where(moved, self.calling_thread(others), sites.thread))


def find_nodes(ops: Spans) -> Spans:
    nodes = ops.named(lambda name: name.startswith(_NODE))
    return nodes if len(nodes) else ops.named(_BARE_NODE.match)


def read_autograd(events: Events, ops: Spans) -> Autograd:
    nodes = find_nodes(ops)
    args = events.args(ops.id if len(nodes) else ops.id * 0 + NONE, SEQUENCE)
    number = args.numbers(lambda each: as_integer(each.get(SEQUENCE)))
    is_backward = ops.name.where(lambda name: name.startswith(_NODE) or _BARE_NODE.match(name))
    is_recorded = (number >= 0) & ~is_backward
    recorded, recorded_number = ops.only(is_recorded), number[is_recorded]
    holder = innermost(nodes.at, recorded.at)
    # If most nodes hold such ops, they are no checkpoint's: a graph of the backward pass is built.
    if 2 * len(np.unique(holder[holder != NONE])) > max(len(nodes), 2):
        recorded, recorded_number = recorded.only(holder == NONE), recorded_number[holder == NONE]
        holder = holder[holder == NONE]
    recomputed = holder != NONE

    # Ops share a number until one of them makes a node, so it is the last one before the node.
    # A node inside another is for a recomputed op, and each thread counts on its own.
    node_number = pick(number, look_up(ops.id, nodes.id))
    keys = np.concatenate(
        [2 * recorded_number + recomputed, 2 * node_number + (nodes.parent != NONE)]
    )
    order = np.lexsort((np.concatenate([recorded.at.start, nodes.at.start]), keys))
    is_op = order < len(recorded)
    latest = np.maximum.accumulate(np.where(is_op, np.arange(len(order)), NONE))
    found = np.empty_like(order)
    found[order] = np.where(pick(keys[order], latest, -9) == keys[order], pick(order, latest), NONE)
    return Autograd(nodes, recorded, found[len(recorded) :], recomputed)
