"""What the host does, as far as it is the same for every producer."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from traceq.analysis.causes import STALLS
from traceq.base.coded import Coded
from traceq.formats import categories
from traceq.formats.events import Column, Kind
from traceq.integrity.markers import Markers
from traceq.model import labels
from traceq.model.host import Host
from traceq.model.spans import Spans
from traceq.model.steps import Steps
from traceq.producers.events import Events
from traceq.vocabulary import accelerators
from traceq.vocabulary.compilers import COMPILES, jit_compiler
from traceq.vocabulary.frames import users_frame
from traceq.vocabulary.inputs import LOADER
from traceq.work.nesting import NONE, Intervals, innermost, pick

_OVERHEAD = "overhead"


class Compiles(NamedTuple):
    """In time order, without those nested in others."""

    spans: Spans
    # What was compiled, as closely as the trace says.
    frame: list[str | None]


def compiler_spans(events: Events) -> Spans:
    spans = events.finished(events.on_host(lambda k: k.name in COMPILES or jit_compiler(k.name)))
    spans = spans.only(spans.at.end > spans.at.start)
    return Spans(spans.id, spans.at._replace(thread=np.full(len(spans), NONE)), spans.name)


def extent(events: Events) -> tuple[int, int]:
    """The profiler's own span and Python's open frames last longer than the program's events."""
    outline = events.outline
    aside = categories.WINDOW, categories.PYTHON, categories.OS_CALL, _OVERHEAD
    own = outline.mask(lambda kind: not kind.on_device and kind.category not in aside)
    own &= outline.dur > 0
    if not own.any():
        own = outline.mask(lambda kind: kind.category != categories.WINDOW)
    start, end = outline.start[own], (outline.start + outline.dur.clip(0))[own]
    first = int(start.min(initial=outline.last_ns))
    return first - events.shift, int(end.max(initial=first)) - events.shift


def main_thread(events: Events, markers: Markers, *candidates: Column) -> int:
    """The thread with the steps' markers, or else the commonest of the first candidates."""
    marked = markers.spans[~events.kinds(markers.spans).where(lambda kind: kind.on_device)]
    threads = next((each for each in (events.at(marked).thread, *candidates) if len(each)), [0])
    return int(np.bincount(threads).argmax())


def users_annotations(spans: Spans, markers: Markers) -> Spans:
    return spans if markers.inferred else spans.only(~np.isin(spans.id, markers.spans))


def _is_stall(cause: str, kind: Kind) -> bool:
    return cause in _stalls_named(kind.name)


@lru_cache(maxsize=1 << 14)  # A job's ranks have the same names.
def _stalls_named(name: str) -> list[str]:
    return [cause for cause, stall in STALLS.items() if stall.is_named and stall.is_named(name)]


def find_stalls(events: Events, host: Host, steps: Steps, compiles: Spans) -> dict[str, Spans]:
    """The spans whose names say that they hold the step up, by cause."""
    allocating = host.stalls.get(labels.ALLOCATOR, Spans.joined())
    given = host.stalls | {
        labels.COMPILE: compiles,
        labels.ALLOCATOR: Spans.joined(host.calls.named(accelerators.is_allocation), allocating),
    }
    stalls: dict[str, Spans] = {}
    for cause, stall in STALLS.items():
        if not stall.is_named:
            stalls |= {cause: given[cause]} if cause in given else {}
            continue
        spans = events.finished(events.on_host(partial(_is_stall, cause)))
        thread, start, end = spans.at
        # The profiler's records have no thread. They hold up the call in which they lie.
        is_overhead = events.kinds(spans.id).where(lambda kind: kind.category == _OVERHEAD)
        if is_overhead.any():
            caller = innermost(host.calls.at.on_one_thread(), spans.at.on_one_thread())
            is_astray = is_overhead & ~np.isin(thread, host.threads)
            thread[is_astray] = pick(host.calls.at.thread, caller)[is_astray]
        # A frame around a whole step has lost its return, or is a loop that only has such a name.
        step = np.searchsorted(steps.marker_start, start, "right")
        holds_step = pick(steps.marker_end, step, 1 << 62) < end
        spans = spans.only(np.isin(thread, host.threads) & ~holds_step & (end > start))
        if cause == labels.INPUT:  # The loader's own span says what kind of loader it is.
            is_loader = spans.name.where(lambda name: name.startswith(LOADER))
            spans = spans.only(is_loader | ~spans.only(is_loader).holds(spans.at))
        stalls[cause] = Spans.joined(spans, given[cause]) if cause in given else spans
    return stalls


def lines_at(host: Host, at: Intervals) -> Coded[str]:
    """The user's function at each time. A thread that is in none acts for the main thread."""
    frames, moments = host.frames.named(users_frame), at._replace(end=at.start)
    own = innermost(frames.at, moments)
    main = innermost(frames.at, moments._replace(thread=np.full(len(own), host.main)))
    names = frames.name.only(np.where(own == NONE, main, own))
    return names.map(lambda name: str(users_frame(name)))
