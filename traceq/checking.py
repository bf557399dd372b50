"""`traceq.check`."""

from concurrent.futures import Executor
from functools import partial

from traceq.errors import TraceqError
from traceq.formats.reader import ReadOptions
from traceq.integrity.examine import assess
from traceq.integrity.job import judge_job
from traceq.integrity.results import CheckResult, TraceResult
from traceq.integrity.verdict import Expectations, judge, unreadable
from traceq.sources.captures import Input
from traceq.sources.discover import Discovery, Paths, discover
from traceq.workers import Workers


def check(
    paths: Paths,
    *,
    expect_steps: int | None = None,
    expect_ranks: int | None = None,
    expect_device: bool = False,
    strict: bool = False,
    step_name: str | None = None,
    step_regex: str | None = None,
    engine: str | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
) -> CheckResult:
    """Tell whether traces are whole, and if not, why.

    `paths` is a file, directory, archive, glob or URL, or a list of them. A truncated or
    unreadable trace is a result, not an exception: see `CheckResult.raise_for_verdict`.
    """
    expected = Expectations(expect_steps, expect_ranks, expect_device, strict)
    options = ReadOptions(step_name, engine, step_regex)
    return check_found(discover(paths), expected, options, Workers(jobs, executor))


def check_found(
    found: Discovery, expected: Expectations, options: ReadOptions, workers: Workers
) -> CheckResult:
    results = workers.map(partial(_check_one, expected, options), found.inputs)
    traces = [
        unreadable(item, result) if isinstance(result, TraceqError) else result
        for item, result in zip(found.inputs, results, strict=True)
    ]
    return judge_job(traces, found, expected)


def _check_one(expected: Expectations, options: ReadOptions, item: Input) -> TraceResult:
    return judge(assess(item, options), expected)
