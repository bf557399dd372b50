"""Wall time and peak memory of whole commands."""

import contextlib
import itertools
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from subprocess import DEVNULL, PIPE

import psutil


@dataclass
class Measured:
    # The command with every process below it, and its first process alone.
    peak_mb: float
    parent_mb: float
    times: list[float] = field(default_factory=list)

    @property
    def best(self) -> float:
        return min(self.times)

    @property
    def median(self) -> float:
        return statistics.median(self.times)


def measure(
    commands: dict[str, list[object]],
    runs: int,
    exit_code: int = 0,
    before: Callable[[], None] = lambda: None,
) -> dict[str, Measured]:
    """The commands take turns, so that a busy spell on shared cores slows all of them.

    Memory comes from a run before the timed ones, because watching it takes time too. With
    `runs=0`, for commands that take minutes, that one run is timed.
    """
    words = {name: list(map(str, command)) for name, command in commands.items()}
    results = {}
    for name, command in words.items():
        before()
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=DEVNULL, stderr=DEVNULL)
        peak, parent = _watch_memory(process)
        times = [] if runs else [time.perf_counter() - began]
        results[name] = Measured(peak / 1e6, parent / 1e6, times)
        if process.returncode != exit_code:
            raise SystemExit(f"{' '.join(command)} exited with {process.returncode}.")
    for _, (name, command) in itertools.product(range(runs), words.items()):
        before()
        began = time.perf_counter()
        done = subprocess.run(command, stdout=DEVNULL, stderr=PIPE, text=True)
        results[name].times.append(time.perf_counter() - began)
        if done.returncode != exit_code:
            raise SystemExit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
    return results


def _watch_memory(process: subprocess.Popen[bytes]) -> tuple[int, int]:
    watched, peak, parent = psutil.Process(process.pid), 0, 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = (watched, *watched.children(recursive=True))
            sizes = [member.memory_info().rss for member in family]
            peak, parent = max(peak, sum(sizes)), max(parent, sizes[0])
        time.sleep(0.02)
    return peak, parent
