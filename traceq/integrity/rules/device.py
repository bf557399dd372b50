"""Device records that are absent although the host shows that the work was launched."""

import re
from collections.abc import Iterator

import numpy as np

from traceq.formats import categories
from traceq.formats.events import Column
from traceq.formats.outline import NEVER, Outline
from traceq.integrity.findings import finding
from traceq.integrity.rules import remedies
from traceq.integrity.scene import Loss, Scene
from traceq.words import count, numbered

_LAUNCH = re.compile(r"Launch\w*Kernel|GraphLaunch|^(cuda|cu|hip)Launch(_|$)")
# This many launches at either edge of the window may lack kernels, which ran outside it.
_FEW_AT_AN_EDGE = 32
# This many ops that always launched, and now do not, are no coincidence.
_MANY_SILENT_OPS = 20


def has_device_work(outline: Outline) -> bool:
    return outline.count(lambda kind: kind.category in categories.DEVICE_WORK) > 0


def device_losses(scene: Scene) -> Iterator[Loss]:
    outline = scene.outline
    launches = _launches(outline)
    if not len(launches) or outline.count(lambda kind: kind.category == categories.COUNTER_RANGE):
        return
    if not outline.count(lambda kind: kind.category == categories.KERNEL):
        message = (
            f"The host made {count(len(launches), 'kernel launch')}, the first "
            f"{scene.when(int(outline.start[launches[0]]))}, but no kernel was recorded."
        )
        remedy = remedies.for_no_device_data(outline.facts.producer)
        yield Loss(finding("device-data-missing", message, remedy, launches=len(launches)))
        return
    start, has_kernel = _with_kernels(outline, launches)
    trailing = _trailing(outline, start, has_kernel)
    since = _kernels_stop(scene, start[trailing]) or _records_stop(scene, launches)
    if since is not None:
        message = (
            f"Device records stop {scene.when(since)} while the host goes on working. That is "
            "what a full GPU trace buffer looks like."
        )
        remedy = remedies.for_lost_device_data(outline.facts.producer)
        yield scene.loss("device-data-ends-early", message, remedy, [(since, NEVER)])
    leading = int(has_kernel.argmax()) if has_kernel.any() else 0
    inside = ~has_kernel & ~trailing
    inside[: leading if leading <= _FEW_AT_AN_EDGE else 0] = False
    yield from _kernels_missing(scene, start[inside], len(start))


def _runtime(outline: Outline, pattern: "re.Pattern[str] | str") -> Column:
    spans = outline.select(
        lambda kind: kind.category in categories.RUNTIME and re.search(pattern, kind.name)
    )
    return spans[np.argsort(outline.start[spans], kind="stable")]


def _launches(outline: Outline) -> Column:
    """In time order. A launch made while a graph is captured runs nothing."""
    launches = _runtime(outline, _LAUNCH)
    start = outline.start[launches]
    begins = outline.start[_runtime(outline, "StreamBeginCapture")]
    ends = outline.start[_runtime(outline, "StreamEndCapture")]
    open_at_first = int(len(ends) > 0 and (not len(begins) or ends[0] < begins[0]))
    captures = (
        np.searchsorted(begins, start, "right") - np.searchsorted(ends, start) + open_at_first
    )
    kept: Column = launches[captures <= 0]
    return kept


def _correlation_of(outline: Outline, spans: Column) -> tuple[Column, Column]:
    """Those of the spans that have a correlation id, and their ids."""
    if not len(outline.correlated):
        return spans[:0], spans[:0]
    at = np.searchsorted(outline.correlated, spans).clip(max=len(outline.correlated) - 1)
    found = outline.correlated[at] == spans
    return spans[found], outline.correlation[at[found]]


def _device_work(outline: Outline) -> Column:
    return outline.select(lambda kind: kind.category in categories.DEVICE_WORK)


def _with_kernels(outline: Outline, launches: Column) -> tuple[Column, np.ndarray]:
    """The launches' times, and whether each has device work with its id."""
    launches, ids = _correlation_of(outline, launches)
    has_kernel = np.isin(ids, _correlation_of(outline, _device_work(outline))[1])
    # A call that never has a kernel is not traced that way: graphs, under an older CUPTI.
    traced = {outline.kinds[kind].name for kind in set(outline.kind[launches[has_kernel]].tolist())}
    judged = np.array([kind.name in traced for kind in outline.kinds])[outline.kind[launches]]
    return outline.start[launches[judged]], has_kernel[judged]


def _synchronised_at_end(outline: Outline, last_launch: int) -> bool:
    return bool((outline.start[_runtime(outline, "(Device|Ctx)Synchronize")] > last_launch).any())


def _trailing(outline: Outline, start: Column, has_kernel: np.ndarray) -> np.ndarray:
    """The launches whose kernels may still have been queued when the records end."""
    if has_kernel.all():
        return ~has_kernel
    since = start[has_kernel][-1]
    if not _synchronised_at_end(outline, start[-1]):
        # A busy stream falls behind the others, by as much as any kernel was seen to wait.
        work, work_ids = _correlation_of(outline, _device_work(outline))
        calls, call_ids = _correlation_of(outline, _runtime(outline, _LAUNCH))
        _, of_work, of_calls = np.intersect1d(work_ids, call_ids, return_indices=True)
        delay = (outline.end(work[of_work]) - outline.start[calls[of_calls]]).max()
        since = min(since, outline.end(work).max() - delay)
    trailing: np.ndarray = ~has_kernel & (start >= since)
    return trailing


def _kernels_stop(scene: Scene, unanswered: Column) -> int | None:
    """When kernels stop although launches are still recorded."""
    if not len(unanswered):
        return None
    outline = scene.outline
    work = _device_work(outline)
    last_work = int(outline.end(work).max())
    silence = outline.end(_runtime(outline, "")).max() - last_work
    # A kernel that straddles the window's end is dropped whole, and holds up those behind it.
    device_was_free = silence > 2 * outline.dur[work].max()
    many = len(unanswered) > _FEW_AT_AN_EDGE
    if (device_was_free and (many or _a_step_follows(scene, last_work, unanswered))) or (
        many and _synchronised_at_end(outline, unanswered[-1])
    ):
        return int(unanswered[0])
    return None


def _a_step_follows(scene: Scene, since: int, times: Column) -> bool:
    later = (marker for marker in scene.steps.markers if marker.start > since)
    return len(times) > 1 and any(
        np.searchsorted(times, marker.start) < np.searchsorted(times, marker.end)
        for marker in later
    )


def _records_stop(scene: Scene, launches: Column) -> int | None:
    """When launches stop too, although ops that had always launched something go on."""
    outline = scene.outline
    last_call = int(outline.start[_runtime(outline, "")[-1]])
    window = outline.select(lambda kind: kind.category == categories.WINDOW)
    window_end = outline.end(window).max() if len(window) else NEVER
    ops = outline.select(lambda kind: kind.category == categories.OP)
    start, end = outline.start[ops], outline.end(ops)
    after = (start > last_call) & (end < window_end)
    if not after.any():
        return None
    launched_at = outline.start[launches]
    before = (start >= launched_at[0]) & (end <= last_call)
    launched = np.searchsorted(launched_at, start) < np.searchsorted(launched_at, end, "right")
    names = {kind.name: index for index, kind in enumerate(outline.kinds)}
    name = np.array([names[kind.name] for kind in outline.kinds])[outline.kind[ops]]
    calls = np.bincount(name[before], minlength=len(outline.kinds))
    launching = np.bincount(name[before & launched], minlength=len(outline.kinds))
    silent = np.sort(start[after & ((calls > 0) & (launching >= 0.9 * calls))[name]])
    if len(silent) >= _MANY_SILENT_OPS or _a_step_follows(scene, last_call, silent):
        return int(silent[0])
    return None


def _kernels_missing(scene: Scene, times: Column, launches: int) -> Iterator[Loss]:
    spans, steps, missing = [], [], 0
    for number, marker in zip(scene.steps.numbers(), scene.steps.markers, strict=True):
        first, end = np.searchsorted(times, (marker.start, marker.end))
        if marker.finished and first < end:
            spans.append((int(times[first]), int(times[end - 1])))
            steps.append(number)
            missing += int(end - first)
    if not scene.steps.markers and len(times) > max(_FEW_AT_AN_EDGE, launches // 100):
        spans, missing = [(int(times[0]), int(times[-1]))], len(times)
    if spans:
        where = f", in {numbered('step', steps)}" if steps else ""
        message = (
            f"No kernel was recorded for {missing:,} of {launches:,} launches{where}. The first "
            f"is {scene.when(spans[0][0])}."
        )
        remedy = remedies.for_lost_device_data(scene.outline.facts.producer)
        yield scene.loss("kernels-missing", message, remedy, spans, missing=missing)
