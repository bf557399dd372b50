"""A child process that answers a stream of requests, and that the caller can do without.

A pool such as loky's starts two more processes, and its workers share our terminal,
where Ctrl-C makes them print tracebacks.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from traceq.base import system
from traceq.base.processes import collect_garbage_rarely, python_command


class Worker:
    """Runs a module that calls `serve`. If the process dies, every open request fails."""

    def __init__(self, module: str) -> None:
        self._child = subprocess.Popen(
            python_command(module),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            **system.own_group_options(),
        )
        assert self._child.stdin
        assert self._child.stdout
        self._requests, self._replies = self._child.stdin, self._child.stdout
        system.enlarge_pipe(self._requests)
        system.enlarge_pipe(self._replies)
        # One thread for each direction keeps the requests and their replies in the same order.
        self._sender, self._receiver = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def ask(self, *arguments: object) -> "Future[Any]":
        self._sender.submit(self._send, arguments)
        return self._receiver.submit(self._receive)

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        for threads, pipe in (self._sender, self._requests), (self._receiver, self._replies):
            threads.shutdown()
            with suppress(OSError):
                pipe.close()

    def _send(self, arguments: tuple[object, ...]) -> None:
        try:
            pickle.dump(arguments, self._requests, pickle.HIGHEST_PROTOCOL)
            self._requests.flush()
        except Exception:
            self._child.kill()  # Or the reply to this request would be awaited for ever.

    def _receive(self) -> Any:
        try:
            return pickle.load(self._replies)
        except Exception:
            self._replies.close()  # Or a later request might get this one's reply.
            self._child.kill()
            raise


def serve(answer: Callable[..., object]) -> None:
    """Ends when the parent does, since that closes the pipe."""
    collect_garbage_rarely()
    # It is buffered whatever PYTHONUNBUFFERED says, so no write is partial.
    with suppress(EOFError), os.fdopen(sys.stdout.fileno(), "wb") as replies:
        while True:
            replies.write(pickle.dumps(answer(*pickle.load(sys.stdin.buffer))))
            replies.flush()
