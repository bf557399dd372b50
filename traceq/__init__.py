"""Check that JAX and PyTorch profiler traces are whole, then query them with SQL.

The names here are the whole public interface; every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from traceq._version import __version__
from traceq.errors import (
    EngineError,
    IncompleteTraceError,
    MissingDataError,
    QueryError,
    TraceqError,
    TruncatedTraceWarning,
    UnreadableError,
)

if TYPE_CHECKING:
    from traceq.checking import check
    from traceq.compare.diff import diff
    from traceq.compare.result import DiffResult
    from traceq.hangs.hang import hang
    from traceq.hangs.result import HangResult
    from traceq.integrity.findings import Finding
    from traceq.integrity.results import CheckResult
    from traceq.trace import Trace, load

__all__ = [
    "CheckResult",
    "DiffResult",
    "EngineError",
    "Finding",
    "HangResult",
    "IncompleteTraceError",
    "MissingDataError",
    "QueryError",
    "Trace",
    "TraceqError",
    "TruncatedTraceWarning",
    "UnreadableError",
    "__version__",
    "check",
    "diff",
    "hang",
    "load",
]

# Imported on first use, so that `traceq --help` and the engine's process start quickly.
_LAZY = {
    "CheckResult": "integrity.results",
    "DiffResult": "compare.result",
    "Finding": "integrity.findings",
    "HangResult": "hangs.result",
    "Trace": "trace",
    "check": "checking",
    "diff": "compare.diff",
    "hang": "hangs.hang",
    "load": "trace",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'traceq' has no attribute {name!r}")
    return getattr(import_module(f"traceq.{_LAZY[name]}"), name)


def load_ipython_extension(ipython: Any) -> None:
    from traceq.notebook import TraceqMagics

    ipython.register_magics(TraceqMagics)


def __dir__() -> list[str]:
    return __all__
