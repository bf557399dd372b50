"""python -m benchmarks [SECTION...] prints the tables of docs/performance.md."""

import contextlib
import itertools
import os
import shutil
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import traceq
from benchmarks import inputs
from benchmarks.measure import Measured, measure, one_core
from traceq.catalog import Packs
from traceq.loading import session

SMALL = inputs.ROOT / "fixtures/torch_base.json.gz"
NATIVE = os.environ.pop("TRACEQ_ENGINE", None)
os.environ["TRACEQ_CACHE_DIR"] = str(inputs.WORK / "cache")
COMMAND = inputs.venv("traceq", f"{inputs.ROOT}[plot]", again=True) / "traceq"
TOP_OPS = "SELECT name, sum(dur) FROM slice GROUP BY name ORDER BY 2 DESC LIMIT 20"


def row(work: str, result: Measured, yardstick: Measured | None = None) -> Measured:
    ratio = f"{result.seconds / yardstick.seconds:.1f}x" if yardstick else ""
    print(f"| {work} | {result.seconds:.2f} s | {ratio} | {result.peak_mb:,.0f} MB |", flush=True)
    return result


def gzip_yardstick() -> Measured:
    return row("`gzip -t`, large", measure(["gzip", "-t", inputs.large_trace()]))


def forget_traces() -> None:
    shutil.rmtree(inputs.WORK / "cache/traceq-traces", ignore_errors=True)


def speed() -> None:
    large, yardstick = inputs.large_trace(), gzip_yardstick()
    forget_traces()
    row("`check`, large", measure([COMMAND, "check", large]), yardstick)
    row("`check`, XSpace", measure([COMMAND, "check", inputs.flooded_xspace()]), yardstick)
    top = [COMMAND, "run", large, "ops.top"]
    row("`run ops.top --no-cache`, large", measure([*top, "--no-cache"]), yardstick)
    row("`run ops.top`, filling the cache", measure(top, 1, before=forget_traces), yardstick)
    row("`run ops.top`, from the cache", measure(top), yardstick)
    row("`run steps.summary`, from the cache", measure([*top[:3], "steps.summary"]), yardstick)
    own = [COMMAND, "sql", large, TOP_OPS]
    row("`sql` with every arg, filling the cache", measure(own, 1, before=forget_traces), yardstick)
    row("`sql`, from the cache", measure(own), yardstick)
    row("`--help`", measure([COMMAND, "--help"], runs=9))
    row("`check`, small", measure([COMMAND, "check", SMALL], runs=9))
    row("`sql`, small", measure([COMMAND, "sql", SMALL, TOP_OPS], runs=9))
    page = inputs.WORK / "report.html"
    result = measure([COMMAND, "report", large, "-o", page, "--no-cache"], runs=1)
    row(f"`report --no-cache`, large ({page.stat().st_size / 1e6:.2f} MB page)", result, yardstick)


def peers() -> None:
    large, yardstick = inputs.large_trace(), gzip_yardstick()
    load = "import gzip, json, sys; json.load(gzip.open(sys.argv[1]))"
    row("`json.load`, large", measure([sys.executable, "-c", load, large], runs=1), yardstick)
    if NATIVE:
        row("Native Perfetto, large", measure([NATIVE, "-Q", TOP_OPS, large], runs=3), yardstick)
    convert = (
        "import sys; from xprof.convert.raw_to_tool_data import xspace_to_tool_data as convert; "
        "assert convert([sys.argv[1]], 'trace_viewer', {'use_saved_result': False})[0]"
    )
    copy = shutil.copy(inputs.flooded_xspace(), inputs.WORK)  # XProf writes beside its input.
    xprof = inputs.venv("xprof", "xprof") / "python"
    row("XProf's conversion, XSpace", measure([xprof, "-c", convert, copy], runs=1), yardstick)
    hta = inputs.venv("hta", "traceinsight") / "python"
    analyse = (
        "import sys; from hta.trace_analysis import TraceAnalysis as T; T(trace_dir=sys.argv[1])"
    )
    rank = inputs.job(1)
    row("HolisticTraceAnalysis loading 25,000 events", measure([hta, "-c", analyse, rank], runs=1))
    row("`run ops.top` on the same", measure([COMMAND, "run", rank, "ops.top", "--no-cache"]))


def _growth(verb: str, *arguments: str, runs: int) -> None:
    first = None
    for times in (1, 5, 10):
        result = measure([COMMAND, verb, inputs.longer_trace(times), *arguments], runs)
        first = first or result
        row(f"`{verb}`, large x {times}", result, first)


def scale_check() -> None:
    _growth("check", runs=3)


def scale_sql() -> None:
    _growth("sql", TOP_OPS, "--no-cache", runs=1)


def ranks() -> None:
    with one_core():
        alone = row("`check`, 256 ranks, one core", measure([COMMAND, "check", inputs.job(256)], 3))
    for number in (256, 32):
        result = measure([COMMAND, "check", inputs.job(number), "--jobs", 2], 3)
        speedup = f"{alone.seconds / result.seconds:.2f} times as fast; " * (number == 256)
        row(
            f"`check`, {number} ranks, two cores ({speedup}parent {result.parent_mb:.0f} MB)",
            result,
        )
    dumps = inputs.dumps(1024, 2000)
    assert traceq.hang(dumps).culprits == [700]
    row("`hang`, 1,024 ranks of 2,000 entries", measure([COMMAND, "hang", dumps], 1, exit_code=1))


def packs() -> None:
    """The slowest query. Each pack starts with every arg loaded and none of the model built."""
    public = sorted(inputs.SAMPLES.parent.glob("public/*-*/*"))
    groups = {"large": [inputs.large_trace()], "public samples": public}
    warnings.simplefilter("ignore")
    session.SLOW_LOAD_SECONDS = 0  # So that loading again for each pack is a restore.
    for label, paths in groups.items():
        readable = [path for path in paths if traceq.check(path).verdict != "unreadable"]
        chosen = {path.parent: path for path in readable}.values()
        if times := [timed for path in chosen for timed in _query_times(path)]:
            seconds, name = max(times)
            print(f"| Slowest query after loading, {label}: `{name}` | {seconds:.2f} s | | |")


def _query_times(path: Path) -> Iterator[tuple[float, str]]:
    for _, names in itertools.groupby(Packs().queries, lambda name: name.partition(".")[0]):
        with traceq.load(path) as trace:
            for name in names:
                began = time.perf_counter()
                with contextlib.suppress(traceq.MissingDataError):
                    trace.run(name)
                yield time.perf_counter() - began, name


SECTIONS = {
    section.__name__: section for section in (speed, peers, scale_check, scale_sql, ranks, packs)
}

if __name__ == "__main__":
    measure([COMMAND, "engine"], runs=1)  # Compiles it.
    for section_name in sys.argv[1:] or SECTIONS:
        print(f"\n{section_name}\n\n| Work | Time | Ratio | Peak memory |\n|---|---:|---:|---:|")
        SECTIONS[section_name]()
