"""The engine's child process: started in a moment, killed on close, explained when it dies."""

import contextlib
import os
import subprocess
import tempfile
import weakref
from pathlib import Path
from typing import IO, NoReturn

from traceq.base import system
from traceq.base.errors import EngineError
from traceq.base.processes import python_command
from traceq.engine import framing


class EngineOutOfMemory(EngineError):
    pass


class EngineProcess:
    def __init__(self, native: str | None, wide: bool) -> None:
        if native:
            arguments = ["traceq.engine.lifeline", str(os.getpid()), native, "--stdiod"]
        else:
            arguments = ["traceq.engine.embedded", "--stdiod", *(["--wide"] if wide else [])]
        self._name = native or "The embedded trace processor"
        self._log = _open_log()
        self._child = subprocess.Popen(
            python_command(*arguments),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            **system.own_group_options(),  # Ctrl-C is for the parent to handle.
        )
        assert self._child.stdin
        assert self._child.stdout
        self._requests, self._replies = self._child.stdin, self._child.stdout
        # A larger pipe lets the parent prepare the next chunk while the engine parses this one.
        system.enlarge_pipe(self._requests)
        self.close = weakref.finalize(self, _kill, self._child, self._log, os.getpid())
        _processes.add(self)

    def disown(self) -> None:
        """In a forked child, count as closed and leave the engine to the parent."""
        if self.close.detach():
            self._child.returncode = 0
            # Closing a pipe would flush half of a request that another thread was sending.
            with Path(os.devnull).open("r+b") as nowhere:
                for pipe in (self._requests, self._replies):
                    os.dup2(nowhere.fileno(), pipe.fileno(), inheritable=False)
            _inherited.append(self)

    def send(self, tag: int, body: bytes) -> None:
        try:
            self._requests.write(framing.header(tag, len(body)))
            self._requests.write(body)
            self._requests.flush()
        except system.ClosedPipeError:
            self.fail()

    def receive(self, tag: int) -> bytes:
        if self._replies.peek(1)[:1] != bytes([tag]):  # type: ignore[attr-defined]
            self.fail()
        frame = framing.read_frame(self._replies)
        if frame is None:
            self.fail()
        return frame[1]

    def fail(self) -> NoReturn:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout=1)
        status = self._child.returncode
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 4000))
        log = self._log.read().decode(errors="replace").strip()
        self.close()
        if system.was_killed(status):
            raise EngineOutOfMemory(f"{self._name} was killed, as happens when memory runs out.")
        if any(sign in log for sign in ("out of memory", "bad_alloc", "Cannot allocate memory")):
            raise EngineOutOfMemory(f"{self._name} ran out of memory.")
        reason = log.splitlines()[-1] if log else f"exit status {status}"
        if status is None:
            reason = "it does not speak Perfetto's protocol"
        raise EngineError(
            f"{self._name} stopped unexpectedly ({reason}). Try again, or use another engine "
            "with --engine."
        )


def _disown_all() -> None:
    for process in _processes:
        process.disown()


_processes: "weakref.WeakSet[EngineProcess]" = weakref.WeakSet()
# These are never freed, since closing a pipe waits for a lock that a thread of the parent may hold.
_inherited: list[EngineProcess] = []
system.after_fork_in_child(_disown_all)


def _open_log() -> IO[bytes]:
    try:
        return tempfile.TemporaryFile()
    except OSError:  # The log only explains a failure, so a full disk need not stop a query.
        return Path(os.devnull).open("r+b")


def _kill(child: "subprocess.Popen[bytes]", log: IO[bytes], owner: int) -> None:
    if os.getpid() != owner:  # A fork of the user's program is exiting.
        return
    if child.poll() is None:
        system.kill_group(child.pid)
    child.wait()
    for stream in (child.stdin, child.stdout, log):
        with contextlib.suppress(OSError):
            assert stream
            stream.close()
