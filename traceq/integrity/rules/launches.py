"""The host's launches and the device's work, as the device rules need them."""

import re

import numpy as np

from traceq.formats import categories
from traceq.formats.events import Column
from traceq.formats.outline import Outline
from traceq.integrity.scene import Scene

LAUNCH = re.compile(r"Launch\w*Kernel|GraphLaunch|^(cuda|cu|hip)Launch(_|$)")


def runtime_calls(outline: Outline, pattern: "re.Pattern[str] | str") -> Column:
    spans = outline.select(
        lambda kind: kind.category in categories.RUNTIME and re.search(pattern, kind.name)
    )
    return spans[np.argsort(outline.start[spans], kind="stable")]


def kernel_launches(outline: Outline) -> Column:
    """In time order. A launch made while a graph is captured runs nothing."""
    launches = runtime_calls(outline, LAUNCH)
    start = outline.start[launches]
    begins = outline.start[runtime_calls(outline, "StreamBeginCapture")]
    ends = outline.start[runtime_calls(outline, "StreamEndCapture")]
    open_at_first = int(len(ends) > 0 and (not len(begins) or ends[0] < begins[0]))
    captures = (
        np.searchsorted(begins, start, "right") - np.searchsorted(ends, start) + open_at_first
    )
    kept: Column = launches[captures <= 0]
    return kept


def correlation_of(outline: Outline, spans: Column) -> tuple[Column, Column]:
    """Those of the spans that have a correlation id, and their ids."""
    if not len(outline.correlated):
        return spans[:0], spans[:0]
    at = np.searchsorted(outline.correlated, spans).clip(max=len(outline.correlated) - 1)
    found = outline.correlated[at] == spans
    return spans[found], outline.correlation[at[found]]


def device_work(outline: Outline) -> Column:
    return outline.select(lambda kind: kind.category in categories.DEVICE_WORK)


def unclaimed_starts(outline: Outline) -> Column:
    """The starts of the device work that no recorded call accounts for."""
    work, ids = correlation_of(outline, device_work(outline))
    claimed = np.isin(ids, correlation_of(outline, runtime_calls(outline, ""))[1])
    starts: Column = outline.start[work[~claimed]]
    return starts


def a_step_follows(scene: Scene, since: int, times: Column) -> bool:
    later = (marker for marker in scene.steps.markers if marker.start > since)
    return len(times) > 1 and any(
        np.searchsorted(times, marker.start) < np.searchsorted(times, marker.end)
        for marker in later
    )
