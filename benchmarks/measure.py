"""Wall time and peak memory of whole commands."""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Measured:
    seconds: float
    # The command with every process below it, and its first process alone.
    peak_mb: float
    parent_mb: float


def measure(
    command: list[object],
    runs: int = 5,
    exit_code: int = 0,
    before: Callable[[], None] = lambda: None,
) -> Measured:
    """The best of `runs`, since neighbours on shared cores only ever add time.

    Memory comes from a run before them, because watching it takes time too.
    """
    words = list(map(str, command))
    before()
    peak, parent = _watch_memory(subprocess.Popen(words, stdout=subprocess.DEVNULL))
    times = []
    for _ in range(runs):
        before()
        began = time.perf_counter()
        done = subprocess.run(words, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
        if done.returncode != exit_code:
            raise SystemExit(f"{' '.join(words)} exited with {done.returncode}")
    return Measured(min(times), peak / 1e6, parent / 1e6)


def _watch_memory(process: subprocess.Popen[bytes]) -> tuple[int, int]:
    watched, peak, parent = psutil.Process(process.pid), 0, 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = (watched, *watched.children(recursive=True))
            sizes = [member.memory_info().rss for member in family]
            peak, parent = max(peak, sum(sizes)), max(parent, sizes[0])
        time.sleep(0.02)
    return peak, parent


@contextlib.contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
