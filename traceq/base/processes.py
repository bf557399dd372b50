"""Pools of worker processes, which end when their parent does."""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from traceq.base import system

if TYPE_CHECKING:
    from concurrent.futures import Executor

_POLL_SECONDS = 0.2


def collect_garbage_rarely() -> None:
    """Reading makes millions of objects and no cycles, so frequent collections are wasted."""
    gc.set_threshold(100_000)


def exit_with(parent: int, first: Callable[[], None] = lambda: None) -> None:
    """Linux's parent-death signal will not do: it fires when the *thread* that started us ends."""

    def watch() -> None:
        while system.parent_is_alive(parent):
            time.sleep(_POLL_SECONDS)
        first()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def usable_cores() -> int:
    from loky import cpu_count

    return int(cpu_count())


@contextmanager
def process_pool(processes: int) -> "Iterator[Executor | None]":
    """None if no pool can be had. The caller then does the work itself."""
    import multiprocessing

    # Unlike multiprocessing, loky neither forks a training process nor runs its script again.
    from loky import ProcessPoolExecutor

    pool = None
    if processes > 0 and not multiprocessing.current_process().daemon:
        with suppress(OSError):  # Its locks are files, for which there may be no room.
            pool = ProcessPoolExecutor(
                processes, initializer=_become_worker, initargs=(os.getpid(),)
            )
    try:
        yield pool
    finally:
        if pool:
            pool.shutdown(kill_workers=True)


def _become_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_garbage_rarely()
    exit_with(parent)
