"""A training log as a trace: each line is an event of no length, and step lines end steps."""

from collections.abc import Iterable, Iterator

from traceq.errors import BadInput
from traceq.formats.categories import ANNOTATION
from traceq.formats.events import SPAN, ArgNames, Batch, Event, encode_args
from traceq.formats.log_lines import Line, Log
from traceq.formats.reader import Facts, Reader
from traceq.formats.whole_file import Timed, as_batches

_ECHO_NS = 10**9  # Another process that logs the same step does so within about this long.


class LogReader(Reader):
    def batches(self, facts: Facts, wanted: ArgNames = None) -> Iterator[Batch]:
        log = Log(self.source, self.options.step_regex)
        facts.producer, facts.steps_are_sampled = log.framework, True
        facts.process_names[0] = "log"
        return as_batches(_events(log.lines(facts.damage), wanted), self.kinds)


def _events(lines: Iterable[Line], wanted: ArgNames) -> Iterator[Timed]:
    last_step: Line | None = None
    last_timed: Line | None = None
    stride = 1
    for line in lines:
        rank = line.local_rank if line.rank is None else line.rank
        args = {"line": line.number, "rank": rank, "is_timed": line.is_timed}
        yield (
            Event(SPAN, "log", line.text, 0, "lines", args=encode_args(args, wanted)),
            line.ts,
            0,
            None,
        )
        if line.step is not None and not (last_step and _is_echo(last_step, line)):
            since = last_timed.ts if last_timed else 0
            if last_step and last_step.step is not None and line.step > last_step.step:
                since, stride = last_step.ts, line.step - last_step.step
            elif last_step is None:
                stride = max(line.step, 1) if line.step <= 1000 else 1
            # Most steps have no line, so this one stands for the mean since the line before.
            dur = line.step_ns or max(line.ts - since, 0) // stride
            yield Event(SPAN, ANNOTATION, "step line", 0, "steps"), line.ts - dur, dur, line.step
            last_step = line
        last_timed = line if line.is_timed else last_timed
    if last_timed is None and last_step is None:
        raise BadInput(
            "this is not a trace, nor a log with timestamps or steps that traceq knows. For a log, "
            "describe its step lines with --step-regex."
        )


def _is_echo(earlier: Line, line: Line) -> bool:
    """A bar that is drawn again, or another rank's line for a step. A restart is neither."""
    assert line.step is not None
    assert earlier.step is not None
    if (line.rank, line.local_rank) != (earlier.rank, earlier.local_rank):
        return line.step <= earlier.step
    return line.step == earlier.step and ("%|" in line.text or line.ts - earlier.ts < _ECHO_NS)
