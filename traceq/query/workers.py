"""Runs one function over many traces, through a `concurrent.futures.Executor`."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from traceq.base import progress
from traceq.base.errors import QueryError, TraceqError, UnreadableError
from traceq.base.limits import MIB
from traceq.base.processes import collect_garbage_rarely, exit_with, usable_cores
from traceq.formats.captures import Input
from traceq.formats.reader import ReadOptions
from traceq.sources.storage import is_url

T = TypeVar("T")

# Below this, reading the files takes less time than starting processes.
_WORTH_PROCESSES_BYTES = 2 * MIB
_DASK_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None
    executor: Executor | None = None

    def reading(self, options: ReadOptions, items: Sequence[Input]) -> ReadOptions:
        """A file that is read alone may have all the cores."""
        is_alone = len(items) == 1 and self.executor is None
        return replace(options, processes=self.jobs if is_alone else 1)

    def map(
        self, work: Callable[[Input], T], items: Sequence[Input], loads: bool = False
    ) -> list[T | TraceqError]:
        """Results in order. A bad file's error takes its place, and a mistake in SQL is raised."""
        results: dict[int, T | TraceqError] = {}
        with (
            self._executor(items, loads) as executor,
            progress.task(f"Reading {len(items):,} traces", len(items)) if len(items) > 1
            else contextlib.nullcontext(progress.Task("")) as task,
        ):  # fmt: skip
            for index, result in _as_they_finish(executor, work, items):
                if type(result) is QueryError:
                    raise result
                results[index] = result
                task.done += 1
        return [results[index] for index in range(len(items))]

    @contextmanager
    def _executor(self, items: Sequence[Input], loads: bool) -> Iterator[Executor | None]:
        processes = 1 if self.executor or len(items) < 2 else self._processes(items, loads)
        if processes == 1:
            yield self.executor
            return
        # Unlike multiprocessing, loky neither forks a training process nor runs its script again.
        from loky import ProcessPoolExecutor

        try:
            pool = ProcessPoolExecutor(
                processes, initializer=_become_worker, initargs=(os.getpid(),)
            )
        except OSError:  # Its locks are files, for which there may be no room.
            yield None
            return
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)

    def _processes(self, items: Sequence[Input], loads: bool) -> int:
        sizes = [_stored_bytes(item) for item in items]
        if self.jobs == 1 or (not self.jobs and not loads and sum(sizes) < _WORTH_PROCESSES_BYTES):
            return 1
        import psutil

        # Gzipped JSON is the worst case: a twentieth of its size, and twice that in the engine.
        each = 150 * MIB + max(sizes) * (45 if loads else 4)
        fit = psutil.virtual_memory().available // each
        return max(1, min(self.jobs or usable_cores(), len(items), fit))


def _stored_bytes(item: Input) -> int:
    if is_url(item.source.path):  # Asking would take a round trip for each.
        return 16 * MIB
    try:
        return item.source.size()
    except OSError:
        return 0


def _become_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_garbage_rarely()
    exit_with(parent)


def _attempt(work: Callable[[Input], T], item: Input) -> T | TraceqError:
    try:
        return work(item)
    except TraceqError as error:
        return error.with_traceback(None)
    except MemoryError:
        return UnreadableError(f"{item.source.path}: memory ran out. Use a larger machine.")


def _as_they_finish(
    executor: Executor | None, work: Callable[[Input], T], items: Sequence[Input]
) -> Iterator[tuple[int, T | TraceqError]]:
    if executor is None:
        yield from enumerate(_attempt(work, item) for item in items)
        return
    futures = {}
    try:
        for index, item in enumerate(items):
            futures[executor.submit(_attempt, work, item)] = index
        for future in as_completed(futures):
            yield futures[future], future.result()
    except BrokenExecutor as error:
        raise TraceqError(
            "A worker process died, as happens when memory runs out. Try fewer with --jobs."
        ) from error
    except Exception as error:
        if type(error).__module__.startswith("distributed"):
            raise TraceqError(
                f"The Dask cluster could not finish ({type(error).__name__}). Look at its workers' "
                "logs; each needs traceq, and memory for one trace."
            ) from error
        raise
    finally:
        if type(executor).__module__.partition(".")[0] != "loky":  # Its pool is killed instead.
            for future in futures:
                future.cancel()


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError as error:
        raise TraceqError("--scheduler needs Dask. Install traceq's `dask` extra.") from error
    try:
        client = Client(address, timeout=_DASK_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TraceqError(
            f"{address}: no Dask scheduler answers there. Start one with `dask scheduler`."
        ) from error
    with client:
        try:
            client.run(exec, "import traceq")
        except ImportError as error:
            raise TraceqError(f"{address}: install traceq on every Dask worker.") from error
        yield client.get_executor(pure=False)
