"""python -m benchmarks.experiments [WORKLOAD...] prints the table of docs/experiments.md."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import traceq
from benchmarks.inputs import ROOT, WORK

ROUNDS = int(os.environ.get("BENCH_ROUNDS", "15"))
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    # Otherwise glibc keeps taking fresh memory, whose page faults triple some ops' lengths.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0",
    "PJRT_NPROC": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}


class Experiment(NamedTuple):
    change: str
    # `explain` should name the cause that is taken out as the first stall.
    without: str | None = None
    scale: str | None = None
    ranks: int = 1
    steps: str | None = None


EXPERIMENTS = {
    "loader": Experiment("A `DataLoader` gets a worker", "input"),
    "jax_loader": Experiment("JAX: batches are decoded beforehand", "input", steps="1:7"),
    "jax_hidden_loader": Experiment(
        "JAX: 16 layers become 4, and a hidden loader comes out",
        scale="class=compute:0.25",
        steps="1:7",
    ),
    "slow_rank": Experiment("DDP: a rank's double batch is halved", "straggler", ranks=2),
    "slower_op": Experiment("Attention gets twice the heads", scale="name=*attention*:2"),
    "gpipe": Experiment("GPipe: 4 + 8 layers become 4 + 4", None, "class=compute,rank=1:0.5", 2),
    "1f1b": Experiment("1F1B: 4 + 8 layers become 4 + 4", None, "class=compute,rank=1:0.5", 2),
    "1f1b_past_even": Experiment(
        "1F1B: 4 + 8 layers become 4 + 2", None, "class=compute,rank=1:0.25", 2
    ),
    "host": Experiment("A sort in Python is removed", "host"),
    "garbage": Experiment("`gc.freeze()` empties each step's `gc.collect()`", "gc"),
    "checkpoint": Experiment("`torch.save` in every fourth step is removed", "checkpoint"),
    "evaluation": Experiment("An evaluation in every fourth step is removed", "occasional"),
    "warm_up": Experiment("A lazy table is made before the recording", "warm-up"),
}


def record(python: object, workload: str, directory: Path, rounds: int) -> dict[str, list[float]]:
    """Writes the traces, and returns the step of each by the first rank's own clock."""
    module = "benchmarks.experiments." + ("in_jax" if "jax" in workload else "in_pytorch")
    command = [str(each) for each in (python, "-m", module, workload, directory, rounds)]
    count = EXPERIMENTS[workload].ranks
    shared = os.environ | ENVIRONMENT | {"WORLD_SIZE": str(count), "SCRATCH": str(directory)}
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((directory / "log.txt").open("w"))
        ranks = []
        for rank in range(count):
            own = shared | {"RANK": str(rank)}
            process = subprocess.Popen(
                command, cwd=ROOT, env=own, stdout=subprocess.PIPE, stderr=log
            )
            ranks.append(stack.enter_context(process))
            stack.callback(process.kill)
        printed = [each.communicate(timeout=600)[0] for each in ranks]
    if any(each.returncode for each in ranks):
        raise SystemExit(f"The workload {workload} failed. See {log.name}.")
    return json.loads(printed[0].splitlines()[-1])


def first_stall(trace: Path, options: dict[str, Any]) -> str | None:
    codes = (cause.code for cause in traceq.explain(trace, **options).causes)
    return next((code for code in codes if code not in ("compute", "memory-bound")), None)


def compare(python: object, workload: str) -> tuple[str, float, float]:
    """Its row, its error, and the largest error of a replay with nothing changed."""
    change, without, scale, _, steps = EXPERIMENTS[workload]
    directory = WORK / "experiments" / workload
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    seconds = record(python, workload, directory, ROUNDS)
    traces = [directory / f"before{number + 1}" for number in range(ROUNDS)]
    options = {"steps": steps, "jobs": 1, "cache": False}
    results = [
        traceq.whatif(each, scale=scale or (), without=without or (), **options) for each in traces
    ]
    named = ""
    if without:
        firsts = [first_stall(each, options) for each in traces]
        named = f"{firsts.count(without)} of {ROUNDS}"
    before, after = median(seconds["before"]), median(seconds["after"])
    predicted = median(each.predicted_ns for each in results) / 1e9
    error = predicted / after - 1
    spread = median(abs(each / after - 1) for each in seconds["after"])
    option = f"`--without {without}`" if without else f"`--scale {scale}`"
    times = (f"{each * 1000:.1f} ms" for each in (before, predicted, after))
    cells = change, option, *times, f"{error:+.1%}", f"{spread:.1%}", named
    unchanged = max(abs(each.replayed_ns / each.step_ns - 1) for each in results)
    return f"| {' | '.join(cells)} |", abs(error), unchanged


def print_table(python: object, workloads: Sequence[str] = ()) -> None:
    if unknown := set(workloads) - EXPERIMENTS.keys():
        raise SystemExit(f"There is no {min(unknown)}. Choose from: {', '.join(EXPERIMENTS)}.")
    print("\n| Change | `whatif` | Before | Predicted | Measured | Error | Noise | First stall |")
    print("|---|---|---:|---:|---:|---:|---:|---:|")
    errors, unchanged = [], 0.0
    for workload in workloads or EXPERIMENTS:
        row, error, of_replay = compare(python, workload)
        print(row, flush=True)
        errors.append(error)
        unchanged = max(unchanged, of_replay)
    print(f"\nThe median error is {median(errors):.1%}, and the largest {max(errors):.1%}.")
    print(f"With nothing changed, every replay is within {unchanged:.1%} of its recorded step.")


if __name__ == "__main__":
    print_table(sys.executable, sys.argv[1:])
