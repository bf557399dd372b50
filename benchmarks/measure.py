"""Wall time and peak memory of whole commands."""

import contextlib
import os
import statistics
import subprocess
import time
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Measured:
    seconds: float
    # The command with every process below it, and its first process alone.
    peak_mb: float
    parent_mb: float


def measure(command: list[object], runs: int = 5, exits: tuple[int, ...] = (0,)) -> Measured:
    """The median of `runs`. Memory comes from a run before them, since watching it takes time."""
    words = list(map(str, command))
    began = time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    watched, peak, parent = psutil.Process(process.pid), 0, 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            sizes = [
                each.memory_info().rss for each in (watched, *watched.children(recursive=True))
            ]
            peak, parent = max(peak, sum(sizes)), max(parent, sizes[0])
        time.sleep(0.01)
    times = [] if runs else [time.perf_counter() - began]
    codes = [process.returncode]
    for _ in range(runs):
        began = time.perf_counter()
        codes.append(subprocess.run(words, stdout=subprocess.DEVNULL).returncode)
        times.append(time.perf_counter() - began)
    if not set(codes) <= set(exits):
        raise SystemExit(f"{' '.join(words)} exited with {codes}")
    return Measured(statistics.median(times), peak / 1e6, parent / 1e6)


@contextlib.contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
