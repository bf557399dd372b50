"""What a rule looks at, and what it returns."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

from traceq.formats.outline import Outline
from traceq.integrity.findings import Finding, finding
from traceq.integrity.markers import Markers
from traceq.sources.source import Source
from traceq.words import count, duration, printable


@dataclass
class Sibling:
    """A file beside the trace, already examined."""

    source: Source
    outline: Outline
    is_whole: bool
    whole_steps: int

    def offer(self) -> str:
        """How to use this file instead."""
        steps = f" ({count(self.whole_steps, 'step')})" if self.whole_steps else ""
        state = "is whole" if self.is_whole else "may hold more, but is not whole either"
        path = shlex.quote(printable(self.source.outermost.path))
        return (
            f"{printable(self.source.name)} beside it {state}{steps}. Use it, or convert it for "
            f"Perfetto's UI:\n  traceq check {path}\n  traceq convert {path} -o whole.pftrace"
        )


@dataclass
class Loss:
    finding: Finding
    # The spans of the file's time that it touches. A step that meets one is partial.
    spans: list[tuple[int, int]] = field(default_factory=list)


@dataclass
class Scene:
    source: Source
    format: str
    outline: Outline
    steps: Markers
    # A function, since examining a sibling costs as much as the trace itself.
    siblings: Callable[[], list[Sibling]]
    # The names and text of uftrace's own notes beside it.
    notes: Callable[[], list[tuple[str, str]]]

    def step_at(self, ns: int) -> int | None:
        """The step under way at that time, or the next to begin."""
        numbered = zip(self.steps.numbers(), self.steps.markers, strict=True)
        return next((number for number, marker in numbered if marker.end > ns), None)

    def when(self, ns: int) -> str:
        step = self.step_at(ns)
        place = "" if step is None else f" (step {step})"
        if step is None and self.steps.markers:
            place = f" (after step {self.steps.numbers()[-1]})"
        return f"at {duration(ns - self.outline.shift_ns)}{place}"

    def loss(
        self, code: str, message: str, remedy: str, spans: list[tuple[int, int]], **evidence: object
    ) -> Loss:
        if spans:
            since = min(spans)[0]
            evidence |= {"since_ns": since - self.outline.shift_ns, "step": self.step_at(since)}
        return Loss(finding(code, message, remedy, **evidence), spans)
