"""Starting traceq's own child processes, and ending them with their parent."""

import gc
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from traceq.base import system

_POLL_SECONDS = 0.2
# `python -m` would put the working directory on the path, where a user's random.py may lie.
_BOOT = (
    f"import sys; sys.path[:] = sys.argv.pop(1).split({os.pathsep!r}); import runpy; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


def python_command(module: str, *arguments: str) -> list[str]:
    """The child gets our import path without the working directory, unless traceq is there."""
    root, here = Path(__file__).parents[2], Path.cwd()
    entries = [str(Path(entry).absolute()) for entry in sys.path]
    kept = [entry for entry in entries if Path(entry) != here or here == root]
    return [sys.executable, "-c", _BOOT, os.pathsep.join([*kept, str(root)]), module, *arguments]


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
