"""`traceq.explain`: asks for the path, and turns it into causes."""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing

from traceq.base.table import Table
from traceq.base.words import printable
from traceq.commands.explain import kernels, overview, stalls, work
from traceq.commands.explain.costs import (
    MEMORY_BOUND,
    STRAGGLER,
    PathCosts,
    Straggler,
    add_up,
    take_out_straggler,
)
from traceq.commands.explain.diagnosis import Diagnosis, Setting
from traceq.commands.explain.result import Cause, ExplainResult
from traceq.commands.run import warnings_about
from traceq.formats.discover import Paths, as_list
from traceq.integrity.results import CheckResult
from traceq.path.graph import COMPUTE, PYTHON
from traceq.query.dataset import Answer, Dataset, Round
from traceq.query.gathered import engine_over
from traceq.query.question import Question
from traceq.query.session import LoadOptions
from traceq.query.tables import path_job
from traceq.query.tables.path_job import Job
from traceq.query.workers import Workers

_LEAST_SHARE = 0.02
_PATH = Question(
    "SELECT * FROM ml_rank_path", "explain", ["profile"], spans_job=True, built_in=True
)
_Diagnosed = tuple[str, float, Diagnosis]


def explain(
    paths: Paths,
    *,
    step_name: str | None = None,
    step_regex: str | None = None,
    comm_patterns: Iterable[str] = (),
    engine: str | None = None,
    cache: bool = True,
    jobs: int | None = None,
    executor: Executor | None = None,
) -> ExplainResult:
    """Tell why the step is slow: what its critical path waited for, the costliest cause first.

    Raises `UnreadableError` if no input can be read.
    """
    options = LoadOptions.of(step_name, comm_patterns, engine, cache, step_regex)
    with closing(Dataset(paths, options, Workers(jobs, executor))) as dataset:
        return explain_dataset(dataset)


def explain_dataset(dataset: Dataset) -> ExplainResult:
    asked = dataset.ask(questions(dataset))
    return from_answers(dataset, asked, asked.answers)


def questions(dataset: Dataset) -> list[Question]:
    """Of a job's ranks, only one is asked about its kernels, once the path has shown which."""
    if len(dataset.found.inputs) == 1:
        return [_PATH, *_about_kernels()]
    return [_PATH, Question.named("ranks.stragglers")]


def _about_kernels() -> list[Question]:
    return [work.QUESTION, Question.named("roofline.summary")]


def from_answers(dataset: Dataset, asked: Round, answers: Sequence[Answer]) -> ExplainResult:
    """`answers` are those to `questions`, which may have been asked in a larger round."""
    gathered, *others = answers
    problems = warnings_about(asked), [str(failure) for failure in asked.failures]
    jobs = _jobs(gathered, dataset) if isinstance(gathered, Table) else []
    path = add_up(jobs)
    if why := _why_not(gathered, path, asked.check):
        return ExplainResult(asked.check.verdict, None, 0, 0, None, False, why, [], *problems)

    if len(jobs) > 1:
        problems[0].append(
            f"These are {len(jobs):,} separate recordings, and the figures are means over all "
            "their steps. If they are not of the same program, explain each on its own."
        )
    trace = _most_computing(path)
    is_job = len(dataset.found.inputs) > 1
    on_path, roofline = map(_table, dataset.ask_one(trace, _about_kernels()) if is_job else others)
    job = next(job for job in jobs if trace in job.traces)
    member = job.traces.index(trace)
    graph, works = job.members[member].graph, work.by_bound(on_path)
    setting = Setting(graph.header.traits, path.steps, _lacks_ranks(job, asked.check))
    found = [*_stragglers(_table(others[0]) if is_job else None, path, jobs, setting)]
    found += _causes(path, works, setting)
    shares = {code: total / path.total for code, total, _ in found}
    causes = [
        Cause(
            code,
            round(total / max(len(path.steps), 1)),
            total / path.total,
            diagnosis.message,
            diagnosis.remedy,
            diagnosis.evidence,
            _command(dataset, code, diagnosis.query),
        )
        for code, total, diagnosis in sorted(found, key=lambda each: (-each[1], each[0]))
        if total >= _LEAST_SHARE * path.total
    ]
    healthy, summary = overview.judge(shares, works[COMPUTE], graph, asked.check)
    mfu, about_mfu = overview.mfu(roofline, job.ranks[member] if is_job else None)
    return ExplainResult(
        asked.check.verdict,
        path.total // len(path.steps) if path.steps else None,
        len(path.steps),
        path.total,
        mfu,
        healthy,
        " ".join(filter(None, (summary, about_mfu, overview.left_out(graph, path.total)))),
        causes,
        *problems,
    )


def _why_not(gathered: Answer, path: PathCosts, check: CheckResult) -> str | None:
    if not isinstance(gathered, Table):
        return str(gathered)
    if any(each.code == "device-data-missing" for trace in check.traces for each in trace.findings):
        return "Without the device's work, the trace does not show what the step waited for."
    # Without steps, the path through an empty trace is still as long as the recording.
    seen = {name for cost in path.by_code.values() for name in (*cost.by_name, *cost.by_line)}
    return None if path.total and (path.steps or seen != {PYTHON}) else "The trace holds no work."


def _table(answer: Answer) -> Table | None:
    return answer if isinstance(answer, Table) else None


def _jobs(gathered: Table, dataset: Dataset) -> list[Job]:
    if len(dataset.found.inputs) == 1:
        return path_job.read_jobs(gathered, None)
    tables = f"{path_job.MATCHES}; {path_job.CLOCKS}"
    with engine_over(gathered, tables, dataset.options.read.engine) as engine:
        return path_job.read_jobs(gathered, engine)


def _most_computing(path: PathCosts) -> str:
    cost = path.by_code.get(COMPUTE) or next(iter(path.by_code.values()))
    return cost.by_trace.most_common(1)[0][0]


def _lacks_ranks(job: Job, check: CheckResult) -> bool:
    """PyTorch has a process for each device, whereas one JAX process may be the whole job."""
    fewest = 2 if check.traces[0].producer == "pytorch" else 1
    return len(job.members) < max(fewest, *(each.world_size or 0 for each in check.traces))


def _stragglers(
    ranks: Table | None, path: PathCosts, jobs: list[Job], setting: Setting
) -> Iterator[_Diagnosed]:
    for row in ranks.records() if ranks else ():
        if row["verdict"] != STRAGGLER:
            continue
        caused = (row["per_step_ns"] or 0) * len(path.steps) or row["caused_ns"]
        if taken := take_out_straggler(path, jobs, row["rank"], row["trace"], caused):
            total, code, doing = taken
            who = row["rank"], row["trace"]
            slow = Straggler(*who, row["came_last"], row["collectives"], code, doing)
            yield STRAGGLER, total, stalls.diagnose_straggler(slow, setting)


def _causes(path: PathCosts, works: dict[str, work.Work], setting: Setting) -> Iterator[_Diagnosed]:
    for code, cost in path.by_code.items():
        if code != COMPUTE:
            yield code, cost.total, stalls.diagnose(code, cost, setting)
            continue
        known = sum(each.total for each in works.values())
        memory_bound = cost.total * works[MEMORY_BOUND].total / max(known, 1)
        for bound, total in (MEMORY_BOUND, memory_bound), (COMPUTE, cost.total - memory_bound):
            yield bound, total, kernels.diagnose(bound, works[bound], setting)


def _command(dataset: Dataset, code: str, query: str) -> str:
    paths = as_list(dataset.paths)
    # `run` takes one path, so several become a glob.
    where = paths[0] if len(paths) == 1 else os.path.commonprefix(paths) + "*"  # noqa: RUF071
    words = ["traceq", "run", where, query]
    words += ["-p", f"class={code}", "-p", "longest=10"] if query == "path.segments" else []
    words += ["--step-name", name] if (name := dataset.options.read.step_name) else []
    words += [word for each in dataset.options.comm_patterns for word in ("--comm-pattern", each)]
    return printable(shlex.join(words))
