"""Records with `torch.profiler`.

It uses no schedule, because a schedule writes no trace if the loop ends before its active steps.
"""

import os
import shutil
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from isal import igzip
from msgspec.structs import replace

from traceq.base import system
from traceq.base.errors import TraceqError
from traceq.commands.backward import is_in_backward
from traceq.commands.capture.profiler import Settings
from traceq.formats.capture_record import KEY, CaptureRecord, Ending

_OWN_OPTIONS = ("schedule", "on_trace_ready")


@cache
def _spare_children() -> None:
    system.after_fork_in_child(_spare_this_child)


def _spare_this_child() -> None:
    # Once Kineto has run, its destructor waits for a thread that a forked child does not have.
    system.skip_native_destructors()
    autograd = sys.modules.get("torch.autograd")
    if autograd and autograd._profiler_enabled():  # A loader's worker would collect for ever.
        autograd._enable_record_function(False)
        sys.setprofile(None)


class TorchProfiler:
    is_bound_to_thread = True  # Stopping it on another thread can crash the process.

    def __init__(self, settings: Settings) -> None:
        self._torch = import_module("torch")
        if taken := [name for name in _OWN_OPTIONS if name in settings.options]:
            raise TraceqError(
                f"options: `{taken[0]}` cannot be set, because capture decides when to record and "
                "where to write. Use `steps`, `skip` and the directory."
            )
        chosen = {
            "record_shapes": settings.shapes,
            "with_stack": settings.stacks,
            "profile_memory": settings.memory,
            **settings.options,
        }
        try:
            self._profile = self._torch.profiler.profile(**chosen)
        except (TypeError, ValueError, AssertionError) as error:
            raise TraceqError(
                f"options: PyTorch refused them ({error}). Use the keyword arguments of "
                "torch.profiler.profile."
            ) from error
        if self._torch.profiler.ProfilerActivity.CPU not in self._profile.activities:
            raise TraceqError(
                "options: PyTorch records no steps without the CPU's activity. Add "
                "ProfilerActivity.CPU to `activities`."
            )
        self._is_prepared = self._has_started = False
        self._allocations_at_start = 0

    def rank_and_world_size(self) -> tuple[int, int] | None:
        distributed = self._torch.distributed
        if distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        # torchrun sets these, whether or not the script makes a process group.
        rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
        if rank.isdecimal() and size.isdecimal() and int(rank) < int(size):
            return int(rank), int(size)
        return None

    def warm_up(self) -> None:
        self._refuse_a_backward_pass()
        self._refuse_a_second_profiler()
        _spare_children()
        self._profile.prepare_trace()
        self._is_prepared = True

    def _refuse_a_backward_pass(self) -> None:
        if is_in_backward():
            self._is_prepared = False
            raise RuntimeError("a step begins inside backward(), where no profiler can start")

    def _refuse_a_second_profiler(self) -> None:
        """PyTorch would cancel the first one, and can crash when that is stopped."""
        if self._any_is_running():
            self._is_prepared = False
            raise RuntimeError("another PyTorch profiler is running, and only one can at a time")

    def _any_is_running(self) -> bool:
        """The flag covers Kineto on any thread, and the call any profiler on this one."""
        autograd = self._torch.autograd
        return bool(autograd.profiler._is_profiler_enabled or autograd._profiler_enabled())

    def _device_module(self) -> Any:
        """`torch.cuda` or its like, if the profiler records that device and the program uses it."""
        module: Any = getattr(self._torch, self._profile.use_device or "", None)
        return module if hasattr(module, "is_initialized") and module.is_initialized() else None

    def _allocations_by_device(self) -> dict[int, int]:
        module = self._device_module()
        try:
            return {
                index: module.memory_stats(index).get("allocation.all.allocated", 0)
                for index in range(module.device_count())
            }
        except (AttributeError, RuntimeError):  # No device, or a pluggable allocator.
            return {}

    def device_waiter(self) -> Callable[[], None]:
        module = self._device_module()
        # Waiting for a GPU that this process has not used would take memory on it.
        devices = {index for index, made in self._allocations_by_device().items() if made}
        if module:
            devices.add(module.current_device())

        def wait() -> None:
            for index in sorted(devices):
                # A new thread is on device 0, and would be put back there after a plain call.
                module.set_device(index)
                module.synchronize()

        return wait

    def start(self, record: CaptureRecord, scratch: Path) -> None:
        self._refuse_a_backward_pass()
        self._refuse_a_second_profiler()
        self._allocations_at_start = sum(self._allocations_by_device().values())
        self._profile.start_trace()
        self._has_started = True

    def step_marker(self, number: int) -> AbstractContextManager[Any]:
        marker: AbstractContextManager[Any] = self._torch.profiler.record_function(
            f"ProfilerStep#{number}"
        )
        return marker

    def begin_span(self, name: str) -> Callable[[], object]:
        # `record_function` is an op, which a graph that is being traced would take in.
        autograd = self._torch.autograd
        handle = autograd._record_function_with_args_enter(name)
        return partial(autograd._record_function_with_args_exit, handle)

    def with_device_facts(self, ending: Ending) -> Ending:
        # A tracer that fails to start leaves what looks like a run on the CPU.
        was_used = sum(self._allocations_by_device().values()) > self._allocations_at_start
        # Without a device, Kineto's flag may be left over from an earlier profiler.
        is_stopped = getattr(self._torch.autograd, "_is_kineto_stopped", None)
        has_stopped = bool(self._device_module() and is_stopped and is_stopped())
        return replace(ending, device_used=was_used, device_stopped=has_stopped)

    def stop(self, record: CaptureRecord) -> None:
        if not self._any_is_running():
            raise RuntimeError("another PyTorch profiler cancelled it, as only one can run")
        self._profile.add_metadata_json(KEY, record.as_json())
        self._stop_without_waiting()
        self._is_prepared = False

    def _stop_without_waiting(self) -> None:
        if self._device_module():
            # PyTorch would wait for the device again, with no time limit, and would not stop
            # at all if that raised.
            self._profile.profiler.use_device = None
        self._profile.__exit__(None, None, None)

    def save(self, scratch: Path, directory: Path, name: str) -> Path:
        """PyTorch's own gzip goes through the system's temporary directory, which may be small."""
        plain, packed = scratch / "trace.json", scratch / "trace.json.gz"
        self._profile.export_chrome_trace(str(plain))
        if not plain.exists():  # A failed write raises nothing, and leaves what it had written.
            plain = scratch / "trace.json.tmp"
        with plain.open("rb") as source, igzip.open(packed, "wb") as target:  # type: ignore[no-untyped-call]
            shutil.copyfileobj(source, target)
        return packed.replace(directory / f"{name}.pt.trace.json.gz")

    def abandon(self) -> None:
        """`start_trace` and `__exit__` can fail on either side of Kineto's own call."""
        if not self._is_prepared:
            return
        kineto = self._profile.profiler
        if not self._has_started and not self._any_is_running():
            kineto._start_trace()  # It can only be stopped once it has started.
        if self._any_is_running():
            with suppress(Exception):
                self._stop_without_waiting()
        if self._any_is_running():
            kineto.__exit__(None, None, None)
