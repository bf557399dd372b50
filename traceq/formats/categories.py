"""Gives each kind of event a category, as PyTorch has them today, and a role.

XLA and Ascend write no categories, so their events get them here. That is what lets the rules and
the SQL model be written once.
"""

import re

from traceq.formats.events import SPAN, Id, Kind
from traceq.formats.reader import Facts
from traceq.vocabulary import accelerators, roles, xla

OP = "cpu_op"
PYTHON = "python_function"
ANNOTATION = "user_annotation"
# The span around the whole recording, which is not work.
WINDOW = "Trace"
# A call into the operating system. Idle threads are in one for as long as the process lives.
OS_CALL = "os_runtime"

_OF_2021 = {
    "Operator": OP,
    "Runtime": "cuda_runtime",
    "Kernel": "kernel",
    "Memcpy": "gpu_memcpy",
    "Memset": "gpu_memset",
}
# The process in the exports of `torch.autograd.profiler` before Kineto.
_LEGACY_HOST = "CPU functions"
_OF_XLA_ROLE = {roles.KERNEL: "kernel", roles.CALL: "cuda_runtime", roles.XLA_OP: OP}
_PYTORCH = frozenset({OP, "kernel", "cuda_runtime", WINDOW, ANNOTATION})
_WITHOUT_HINTS = frozenset({OP, "Operator", PYTHON})
_ON_HOST = frozenset({OP, PYTHON, ANNOTATION, WINDOW, "overhead"}) | accelerators.CALL_CATEGORIES


def wants_hints(kind: Kind) -> bool:
    """Whether to decode this kind's args. The commonest kinds have none that `check` reads."""
    if kind.name.startswith(("$", *xla.BOOKKEEPING)):
        return False
    is_xla_op = "hlo_op" in kind.arg_names
    return kind.category not in _WITHOUT_HINTS or is_xla_op or kind.name.startswith("ProfilerStep#")


def categorise(kinds: list[Kind], facts: Facts) -> None:
    """Run once the whole file is read, since the names of tracks may come last."""
    facts.producer = _producer(kinds, facts)
    is_ascend = accelerators.ASCEND_DEVICE in facts.process_names.values()
    for kind in kinds:
        process = facts.process_names.get(kind.pid, "")
        if facts.producer == "uftrace" and (kind.tid, kind.tid) in facts.thread_names:
            # It names a thread as though it were a process.
            facts.thread_names[kind.track] = facts.thread_names[kind.tid, kind.tid]
        kind.category = _present_category(kind)
        if kind.phase == SPAN:
            if is_ascend and not kind.category:
                kind.category = accelerators.ascend_category(kind.name, process)
            kind.role = accelerators.role_of(kind.category, kind.name)
            if facts.is_xla:
                _categorise_xla(kind, process, facts.thread_names.get(kind.track, ""))
        kind.on_device = (
            kind.role in roles.DEVICE_WORK
            or kind.category in accelerators.DEVICE_NOTES
            or "/device:" in process
            or (
                is_ascend
                and process in (accelerators.ASCEND_DEVICE, *accelerators.ASCEND_SUMMARIES)
            )
        )
    if facts.producer == "unknown" and any(kind.category in _PYTORCH for kind in kinds):
        facts.producer = "pytorch"
    if facts.producer == "pytorch":
        _mark_unknown_devices(kinds, facts)
    _mark_launches(kinds, facts)


def _mark_launches(kinds: list[Kind], facts: Facts) -> None:
    calls = [kind for kind in kinds if kind.role == roles.CALL]
    kernels = {kind.name for kind in kinds if kind.role == roles.KERNEL}
    # XLA does not always record that it captures a graph, and a captured launch runs nothing.
    by_kernel = facts.is_xla and not any("GraphLaunch" in call.name for call in calls)
    for call in calls:
        is_a_kernel = call.name in kernels or not (kernels or xla.NOT_A_KERNEL.match(call.name))
        is_a_kernel &= not call.name.startswith("Mem")
        call.launches_kernels = bool(
            accelerators.is_launch(call.name) or (by_kernel and is_a_kernel)
        )


def _producer(kinds: list[Kind], facts: Facts) -> str:
    if any(kind.category == "py-spy" for kind in kinds):
        return "py-spy"
    if facts.stamp:
        return facts.stamp.producer
    if any(re.search("/(host|device):", name) for name in facts.process_names.values()):
        is_jax = "jax_version" in facts.header or any(xla.JIT_CALL.match(k.name) for k in kinds)
        is_tensorflow = not is_jax and any(xla.TENSORFLOW.match(kind.name) for kind in kinds)
        return "tensorflow" if is_tensorflow else "jax"
    return "uftrace" if "uftrace" in str(facts.header.get("metadata")) else facts.producer


def _present_category(kind: Kind) -> str:
    is_legacy_op = (kind.phase, kind.category, kind.pid) == (SPAN, "", _LEGACY_HOST)
    if kind.category not in _OF_2021 and not is_legacy_op:
        return PYTHON if kind.category == "py-spy" else kind.category
    is_marker = kind.name.startswith(("ProfilerStep#", "Optimizer.", "enumerate(Data"))
    return ANNOTATION if is_marker else _OF_2021.get(kind.category, OP)


def _categorise_xla(kind: Kind, plane: str, line: str) -> None:
    """A converted file has its categories already, and a .pftrace keeps no names of args."""
    kind.role = kind.role or xla.role_of(kind.name, kind.arg_names, plane, line)
    if kind.category:
        # ROCm's own copy kernels are kernels in an XSpace, and stay so when it is converted.
        kind.role = {OP: roles.XLA_OP, "kernel": roles.KERNEL}.get(kind.category, kind.role)
    elif kind.role == roles.TRANSFER:
        is_fill = "memset_details" in kind.arg_names or kind.name.startswith("Memset")
        kind.category = "gpu_memset" if is_fill else "gpu_memcpy"
    elif kind.role or "/device:" in plane:
        kind.category = _OF_XLA_ROLE.get(kind.role, "")
    elif kind.name.startswith("$"):
        kind.category = PYTHON
    elif "step_num" in kind.arg_names:
        kind.category = ANNOTATION


def _mark_unknown_devices(kinds: list[Kind], facts: Facts) -> None:
    """A process that runs no host code, and whose events name a device or a stream."""
    hosts: set[Id] = {kind.pid for kind in kinds if kind.category in _ON_HOST}
    for kind in kinds:
        if kind.phase == SPAN and kind.pid not in hosts and not kind.on_device:
            names = (
                facts.process_names.get(kind.pid, kind.pid),
                facts.thread_names.get(kind.track),
                kind.tid,
            )
            is_named = re.search(
                r"(?i)stream|device|cuda|\b(?!cpu)[a-z]pu\b", " ".join(map(str, names))
            )
            if is_named or kind.arg_names & {"device", "stream", "correlation"}:
                kind.on_device, kind.role = True, roles.UNKNOWN
