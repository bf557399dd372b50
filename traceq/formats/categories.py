"""One vocabulary for every producer: PyTorch's categories of today.

XLA writes no categories, so its events are given them here. That is what lets the rules and the
SQL model be written once.
"""

import re

from traceq.formats.events import SPAN, Kind
from traceq.formats.reader import Facts

OP = "cpu_op"
PYTHON = "python_function"
ANNOTATION = "user_annotation"
RUNTIME = frozenset({"cuda_runtime", "cuda_driver", "xpu_runtime", "privateuse1_runtime"})
KERNEL = "kernel"
TRANSFERS = frozenset({"gpu_memcpy", "gpu_memset"})
# With hardware counters on, Kineto records these instead of kernels.
COUNTER_RANGE = "cuda_profiler_range"
DEVICE_WORK = TRANSFERS | {KERNEL, COUNTER_RANGE}
# The span around the whole recording, which is not work.
WINDOW = "Trace"

_OF_2021 = {
    "Operator": OP,
    "Runtime": "cuda_runtime",
    "Kernel": KERNEL,
    "Memcpy": "gpu_memcpy",
    "Memset": "gpu_memset",
}
_ON_DEVICE = DEVICE_WORK | {"gpu_user_annotation", "cuda_sync"}
_PYTORCH = frozenset({OP, KERNEL, "cuda_runtime", WINDOW, ANNOTATION})
_WITHOUT_HINTS = frozenset({OP, "Operator", PYTHON})
_XLA_OP_ARGS = frozenset({"hlo_op", "hlo_category"})


def wants_hints(kind: Kind) -> bool:
    """False for the kinds that come by the million and have nothing that `check` reads."""
    if kind.name.startswith("ProfilerStep#"):
        return True
    if kind.category in _WITHOUT_HINTS or kind.name.startswith("$"):
        return False
    return "correlation_id" in kind.arg_names or kind.arg_names.isdisjoint(_XLA_OP_ARGS)


def categorise(kinds: list[Kind], facts: Facts) -> None:
    """Run once the whole file is read, since the names of tracks may come last."""
    if facts.stamp:
        facts.producer = facts.stamp.producer
    elif any(re.search("/(host|device):", name) for name in facts.process_names.values()):
        facts.producer = "jax"
    elif "uftrace" in str(facts.header.get("metadata")):
        facts.producer = "uftrace"
    for kind in kinds:
        if kind.category == "py-spy":
            kind.category, facts.producer = PYTHON, "py-spy"
        if facts.producer == "uftrace" and (kind.tid, kind.tid) in facts.thread_names:
            # It names a thread as though it were a process.
            facts.thread_names[kind.track] = facts.thread_names[kind.tid, kind.tid]
        process = facts.process_names.get(kind.pid, "")
        if kind.category in _OF_2021:
            is_marker = kind.name.startswith(("ProfilerStep#", "Optimizer.", "enumerate(Data"))
            kind.category = ANNOTATION if is_marker else _OF_2021[kind.category]
        elif kind.phase == SPAN and not kind.category and facts.producer == "jax":
            kind.category = _xla_category(kind, process, facts.thread_names.get(kind.track, ""))
        kind.on_device = kind.category in _ON_DEVICE or "/device:" in process
    if facts.producer == "unknown" and any(kind.category in _PYTORCH for kind in kinds):
        facts.producer = "pytorch"


def _xla_category(kind: Kind, process: str, thread: str) -> str:
    args = kind.arg_names
    if "/device:TPU" in process:
        return KERNEL if thread == "XLA Ops" else ""
    if "/device:GPU" in process:
        if not thread.startswith("Stream"):
            return ""
        if "kernel_details" in args:
            return KERNEL
        if "memcpy_details" in args or kind.name.startswith("Memcpy"):
            return "gpu_memcpy"
        if "memset_details" in args or kind.name.startswith("Memset"):
            return "gpu_memset"
        # Some versions leave kernel_details out of the JSON.
        is_other = any(name.endswith("_details") for name in args)
        return KERNEL if "hlo_op" in args and not is_other else ""
    if kind.name.startswith("$"):
        return PYTHON
    if "correlation_id" in args:
        return "cuda_runtime"
    if "hlo_op" in args and not kind.name.startswith("end: "):
        return OP
    return ANNOTATION if "step_num" in args else ""
