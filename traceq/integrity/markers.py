"""Finds where the steps are: from a name, from explicit markers, or else by inference."""

import itertools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import numpy as np

from traceq.formats import categories
from traceq.formats.events import UNFINISHED, Column, Kind
from traceq.formats.outline import Outline

_PROFILER_STEP = re.compile(r"ProfilerStep#\d{1,18}")
_ENGINE_STEP = re.compile(r"execute_(\d+_)?(context|new)_\d+")  # vLLM
_STEP_LIKE = re.compile(r"step|train|update", re.IGNORECASE)


@dataclass
class Marker:
    start: int
    end: int
    number: int | None = None
    finished: bool = True


@dataclass
class Markers:
    """In time order."""

    markers: list[Marker] = field(default_factory=list)
    source: str | None = None
    inferred: bool = False
    # The spans that the markers came from, which are not the steps' content.
    spans: Column = field(default_factory=lambda: np.zeros(0, np.int64))

    def numbers(self) -> list[int]:
        """The producer's numbers if every marker has one, else positions."""
        given = [marker.number for marker in self.markers if marker.number is not None]
        return given if len(given) == len(self.markers) else list(range(len(self.markers)))


def find_markers(outline: Outline, step_name: str | None) -> Markers:
    if step_name is not None:
        return _named(outline, step_name)
    explicit = _profiler_steps(outline) or _annotated(outline)
    # PyTorch writes one ProfilerStep#0 around everything if step() is never called.
    lone = explicit and explicit.source == "ProfilerStep#N" and explicit.numbers() == [0]
    if explicit and not lone:
        return explicit
    inferred = next(filter(None, (infer(outline) for infer in _INFERENCES)), Markers())
    inferred.inferred = bool(inferred.markers)
    return explicit if explicit and len(inferred.markers) < 2 else inferred


def _host(outline: Outline, test: Callable[[str], object]) -> Column:
    return outline.select(lambda kind: not kind.on_device and test(kind.name))


def _from_spans(outline: Outline, spans: Column, source: str) -> Markers | None:
    """Nested copies of a marker, and copies on other threads, are one step."""
    if not len(spans):
        return None
    start, end = outline.start[spans], outline.end(spans)
    markers: list[Marker] = []
    for at in np.lexsort((-end, start)).tolist():
        span = int(spans[at])
        finished = span not in outline.unfinished and bool(outline.dur[span] != UNFINISHED)
        marker = Marker(int(start[at]), int(end[at]), _number(outline, span), finished)
        twin = next((old for old in markers[:-9:-1] if _same_step(old, marker)), None)
        if twin:
            twin.end, twin.finished = max(twin.end, marker.end), twin.finished and finished
        else:
            markers.append(marker)
    return Markers(markers, source, spans=spans)


def _same_step(earlier: Marker, later: Marker) -> bool:
    if later.start >= earlier.end or earlier.number != later.number:
        return False
    # Unnumbered neighbours may overlap by a rounding error.
    return later.number is not None or later.start + later.end <= 2 * earlier.end


def _number(outline: Outline, span: int) -> int | None:
    if (number := outline.step_numbers.get(span)) is not None:
        return number
    match = re.search(r"#(\d{1,18})$", outline.kind_of(span).name)
    return int(match[1]) if match else None


def _named(outline: Outline, pattern: str) -> Markers:
    def matches(name: str) -> bool:
        return name == pattern or fnmatchcase(name, pattern)

    spans = _host(outline, matches)
    if not len(spans):
        spans = outline.select(lambda kind: matches(kind.name))
    return _from_spans(outline, spans, pattern) or Markers()


def _profiler_steps(outline: Outline) -> Markers | None:
    return _from_spans(outline, _host(outline, _PROFILER_STEP.fullmatch), "ProfilerStep#N")


def _annotated(outline: Outline) -> Markers | None:
    """JAX's StepTraceAnnotation, which has the user's own name."""
    on_host = [span for span in outline.step_numbers if not outline.kind_of(span).on_device]
    spans = [span for span in on_host if outline.step_numbers[span] is not None] or on_host
    # Some programs put the step's number in the name as well.
    names = [re.sub(r"\d+$", "N", outline.kind_of(span).name) for span in spans]
    if not names:
        return None
    counts = Counter(names)
    name = max(counts, key=lambda name: ("train" in name.lower(), counts[name], name))
    chosen = [span for span, other in zip(spans, names, strict=True) if other == name]
    return _from_spans(outline, np.array(chosen, np.int64), name)


def _commonest(outline: Outline, prefix: str) -> Markers | None:
    names = {kind.name for kind, _ in outline.span_kinds if kind.name.startswith(prefix)}
    found = (_from_spans(outline, _host(outline, name.__eq__), name) for name in sorted(names))
    return max(filter(None, found), key=lambda markers: len(markers.markers), default=None)


def _is_host_work(kind: Kind) -> bool:
    return not kind.on_device and kind.category not in (categories.PYTHON, categories.WINDOW)


def _optimizer_steps(outline: Outline) -> Markers | None:
    """The optimizer ends a step, which therefore began where the one before ended."""
    if found := _commonest(outline, "Optimizer.step#"):
        previous_end = int(outline.start[outline.mask(_is_host_work)].min(initial=outline.last_ns))
        for marker in found.markers:
            marker.start, previous_end = min(previous_end, marker.start), marker.end
    return found


def _until_the_next(outline: Outline, found: Markers) -> Markers:
    """For events that begin a step. The last lasts as long as work goes on, within reason."""
    markers = found.markers
    last = markers[-1]
    end_of_work = int(outline.end(outline.select(_is_host_work)).max(initial=last.end))
    periods = np.diff([marker.start for marker in markers])
    longest = last.start + 2 * int(np.median(periods)) if len(periods) else end_of_work
    last.end = max(last.end, min(end_of_work, longest))
    for marker, following in itertools.pairwise(markers):
        marker.end = following.start
    return found


def _batches(outline: Outline) -> Markers | None:
    found = _commonest(outline, "enumerate(DataLoader)#")
    return found and _until_the_next(outline, found)


def _engine_steps(outline: Outline) -> Markers | None:
    return _from_spans(outline, _host(outline, _ENGINE_STEP.match), "execute_*")


def _jitted_calls(outline: Outline) -> Markers | None:
    """Of the functions that the program itself calls, the one that looks most like its step."""
    spans = _host(outline, lambda name: name.startswith("PjitFunction("))
    if not len(spans):
        return None
    end = outline.end(spans)
    by_name: dict[str, list[int]] = {}
    busy_until: dict[object, int] = {}
    for at in np.lexsort((-end, outline.start[spans])).tolist():
        span = int(spans[at])
        kind = outline.kind_of(span)
        if outline.start[span] >= busy_until.get(kind.track, outline.first_ns):
            busy_until[kind.track] = int(end[at])
            by_name.setdefault(kind.name, []).append(span)

    def likeness(name: str) -> tuple[bool, bool, float]:
        calls = by_name[name]
        typical_total = len(calls) * float(np.median(outline.dur[calls]))
        return len(calls) > 1, bool(_STEP_LIKE.search(name)), typical_total

    name = max(by_name, key=likeness)
    found = _from_spans(outline, np.array(by_name[name], np.int64), name)
    return found and _until_the_next(outline, found)


def _device_line(line: str) -> Callable[[Outline], Markers | None]:
    """Each TPU core has a copy of the line, so the fullest stands for all."""

    def infer(outline: Outline) -> Markers | None:
        totals: Counter[tuple[object, str]] = Counter()

        def group(kind: Kind) -> tuple[object, str]:
            return kind.track, kind.name if line == "XLA Modules" else ""

        for kind, events in outline.span_kinds:
            if kind.on_device and outline.facts.thread_names.get(kind.track) == line:
                totals[group(kind)] += events
        if not totals:
            return None
        fullest = totals.most_common(1)[0][0]
        spans = outline.select(lambda kind: group(kind) == fullest)
        return _from_spans(outline, spans, fullest[1] or line)

    return infer


_INFERENCES = (
    _optimizer_steps,
    _engine_steps,
    _batches,
    _device_line("Steps"),
    _jitted_calls,
    _device_line("XLA Modules"),
)
