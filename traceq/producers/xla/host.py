"""What the thread that calls XLA's programs does. Its helpers act for it."""

import re

import numpy as np

from traceq.base.coded import combined, occurrences
from traceq.formats import categories
from traceq.integrity.markers import Markers
from traceq.model.host import Host
from traceq.model.labels import ALLOCATOR, LONG_NS
from traceq.model.spans import Spans
from traceq.model.work import Work
from traceq.producers.events import Events
from traceq.producers.host import Compiles, compiler_spans, extent, main_thread, users_annotations
from traceq.vocabulary import accelerators, roles, xla
from traceq.vocabulary.compilers import jit_compiler
from traceq.work.nesting import NONE, Intervals, innermost, look_up, pick
from traceq.work.xla_calls import find_calls

_is_sync = accelerators.matcher((*accelerators.SYNCS, *xla.SYNCS))
_ALLOCATIONS = "Build buffer allocations", "DeviceMemAllocator::Alloc"
# Nothing marks a user's annotation, so XLA's own spans are told by their style.
_is_runtimes = re.compile(
    r".*::|Pjit|PJRT|TFE_|[A-Z][a-z]+([A-Z][a-z]*)+\b|shard_args|np\.asarray|batched_|end: "
    r"|backend_compile|lower_|trace_to|.*:XLA GPU"
).match


def read(events: Events, markers: Markers, work: Work) -> Host:
    programs = events.spans(find_calls(events.outline).span)
    plain = events.on_host(lambda kind: kind.category in ("", categories.ANNOTATION))
    launchers = work.launched.thread[work.launch != NONE]
    main = main_thread(events, markers, programs.at.thread, launchers, plain.at.thread)
    plain = users_annotations(plain.only(plain.at.thread == main), markers)
    blocking = events.finished(events.on_host(lambda kind: _is_sync(kind.name)))
    return Host(
        *extent(events),
        main,
        ops=plain.named(_is_runtimes).outermost(),
        calls=events.on_host(lambda kind: kind.role == roles.CALL),
        syncs=Spans.joined(blocking, _awaits(events)).outermost(),
        programs=programs,
        annotations=plain.named(lambda name: not _is_runtimes(name)),
        frames=events.on_host(lambda kind: kind.category == categories.PYTHON),
        stalls={ALLOCATOR: _allocations(events, programs)},
    )


def _allocations(events: Events, programs: Spans) -> Spans:
    """A call waits while a thread for each device gets the program's buffers."""
    spans = events.finished(events.on_host(lambda kind: kind.name in _ALLOCATIONS))
    caller = innermost(programs.at.on_one_thread(), spans.at.on_one_thread())
    spans.at.thread[:] = pick(programs.at.thread, caller)
    return spans.only((caller != NONE) & (spans.at.end - spans.at.start >= LONG_NS))


def _awaits(events: Events) -> Spans:
    """XLA marks the two ends of a wait for a buffer, each with an event of its own."""
    marks = events.on_host(lambda kind: kind.name == xla.AWAIT)
    marks = marks.only(np.lexsort((marks.at.start, marks.at.thread)))
    thread, start, end = marks.at
    is_first = occurrences(thread) % 2 == 0
    at = np.flatnonzero(is_first[:-1] & (thread[1:] == thread[:-1]))
    return Spans(marks.id[at], Intervals(thread[at], start[at], end[at + 1]), marks.name.only(at))


def compiles(events: Events) -> Compiles:
    """Each counts from the start of the call that set it off, since tracing comes first."""
    spans = compiler_spans(events)
    calls = events.on_host(lambda kind: len(spans) and xla.JIT_CALL.match(kind.name)).outermost()
    caller = innermost(calls.at, events.at(spans.id))
    spans.at.start[:] = np.where(caller == NONE, spans.at.start, pick(calls.at.start, caller))
    functions = calls.name.map(lambda name: xla.JIT_CALL.sub(r"\1", name)).only(caller)
    spans.name = combined(lambda f, name: f or jit_compiler(name) or name, functions, spans.name)
    outermost = spans.outermost()
    return Compiles(outermost, functions.only(look_up(spans.id, outermost.id)).tolist())
