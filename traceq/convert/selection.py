"""Cuts a trace down to a range of steps."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from traceq.errors import TraceqError
from traceq.formats import categories
from traceq.integrity.examine import Examined
from traceq.loading.layout import NO_SPAN, Placed


@dataclass(frozen=True)
class StepRange:
    """Both ends are included, and either may be open."""

    first: int | None
    last: int | None

    @classmethod
    def parse(cls, text: str) -> "StepRange":
        match = re.fullmatch(r"(\d*):(\d*)|(\d+)", text.strip())
        if not match:
            raise TraceqError(f"--steps {text} is not a range. Write FIRST:LAST, such as 10:12.")
        ends = (match[3], match[3]) if match[3] else (match[1], match[2])
        first, last = (int(end) if end else None for end in ends)
        if first is not None and last is not None and first > last:
            raise TraceqError(f"--steps {text} runs backwards. Write {last}:{first}.")
        return cls(first, last)

    def __contains__(self, step: int) -> bool:
        return (self.first is None or step >= self.first) and (
            self.last is None or step <= self.last
        )

    def __str__(self) -> str:
        return ":".join("" if end is None else str(end) for end in (self.first, self.last))


def window_of(examined: Examined, steps: StepRange) -> tuple[int, int] | None:
    numbered = zip(examined.markers.numbers(), examined.markers.markers, strict=True)
    chosen = [marker for number, marker in numbered if number in steps]
    return (chosen[0].start, max(marker.end for marker in chosen)) if chosen else None


def select_steps(
    batches: Iterable[Placed], examined: Examined, steps: StepRange, shift_ns: int
) -> Iterator[Placed]:
    """Keep what meets the steps, at its full length, and the device work that they launched."""
    outline, window = examined.outline, window_of(examined, steps)
    assert window
    begin, end = window
    starts_inside = (outline.start >= begin) & (outline.start < end)
    kept = starts_inside | (
        (outline.start < begin) & (outline.end(np.arange(len(outline.start))) > begin)
    )
    kept[examined.markers.spans] &= starts_inside[examined.markers.spans]
    kept &= ~outline.mask(lambda kind: kind.category == categories.WINDOW)
    on_device = outline.mask(lambda kind: kind.on_device)[outline.correlated]
    launched = outline.correlation[kept[outline.correlated] & ~on_device]
    device_work = outline.correlated[on_device & np.isin(outline.correlation, launched)]
    kept[device_work] = True
    flow_ends = np.unique(outline.start[device_work])
    for placed in batches:
        at = placed.ts + shift_ns
        keep = ((at >= begin) & (at < end)) | np.isin(at, flow_ends)
        spans = placed.span != NO_SPAN
        keep[spans] = kept[placed.span[spans]]
        yield placed.only(np.flatnonzero(keep))
