"""In PyTorch, a step ends when an optimizer's does."""

import sys
import weakref
from functools import wraps
from typing import Any

from traceq.commands.backward import is_in_backward
from traceq.commands.record.plan import WATCHING
from traceq.commands.record.recorder import Candidate, Recorder
from traceq.commands.record.wrapping import wrapped


def follow(recorder: Recorder) -> None:
    recorder.compile_counts.append(_compiles)
    profile = sys.modules["torch"].autograd.profiler.profile
    profile._prepare_trace = wrapped(profile._prepare_trace, recorder.give_way)


def _compiles() -> int:
    dynamo = sys.modules.get("torch._dynamo.utils")
    return int(dynamo.counters.get("stats", {}).get("unique_graphs", 0)) if dynamo else 0


class _AfterBackward:
    """An optimizer may step in a gradient's hook. The step then ends when `backward` returns."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._is_installed = recorder, False
        self._stepped: dict[Candidate, None] = {}

    def count(self, candidate: Candidate) -> None:
        if not self._is_installed:
            self._is_installed, autograd = True, sys.modules["torch"].autograd
            # `backward` itself may have been imported by name.
            autograd._engine_run_backward = wrapped(autograd._engine_run_backward, self._run)
        self._stepped[candidate] = None

    def _run(self, backward: Any, args: Any, kwargs: Any) -> Any:
        if is_in_backward():
            return backward(*args, **kwargs)
        for candidate in self._take():  # The end of their pass was not seen.
            candidate.calls += 1
        result = backward(*args, **kwargs)
        for candidate in self._take():
            self._recorder.count(candidate)
        return result

    def _take(self) -> list[Candidate]:
        stepped, self._stepped = self._stepped, {}
        return list(stepped)


def find_steps(recorder: Recorder) -> None:
    """PyTorch's own hooks run inside the optimizer's span, where no step can end."""
    torch, after_backward = sys.modules["torch"], _AfterBackward(recorder)
    add_hooks = torch.optim.Optimizer.profile_hook_step
    candidates: dict[int, Candidate] = {}
    # A loop may make a new optimizer for the same parameters in every step.
    by_parameters: dict[object, Candidate] = {}

    def enter() -> bool:
        was_in_call, recorder.thread.is_in_call = recorder.thread.is_in_call, True
        return not was_in_call

    def leave(optimizer: Any) -> None:
        recorder.thread.is_in_call = False
        if optimizer is None:
            return
        if id(optimizer) not in candidates:
            candidate = Candidate(f"{type(optimizer).__name__}.step", "pytorch")
            with recorder.guarded():
                weakref.finalize(optimizer, candidates.pop, id(optimizer), None)
                parameters = [p for group in optimizer.param_groups for p in group["params"]]
                candidate.work = 1 + sum(p.numel() for p in parameters)
                key = candidate.name, candidate.work, *map(id, parameters[:1])
                candidate = by_parameters.setdefault(key, candidate)
            candidates[id(optimizer)] = candidate
        (after_backward if is_in_backward() else recorder).count(candidates[id(optimizer)])

    def add_hooks_and_count(function: Any) -> Any:
        step = add_hooks(function)
        # In a compiled step these must run every time, and not be traced once.
        before, after = torch.compiler.disable(enter), torch.compiler.disable(leave)

        @wraps(step)
        def counted(*args: Any, **kwargs: Any) -> Any:
            if not before():
                return step(*args, **kwargs)
            stepped = None
            try:
                result, stepped = step(*args, **kwargs), args[0]
                return result
            finally:
                after(stepped)

        return counted

    torch.optim.Optimizer.profile_hook_step = staticmethod(add_hooks_and_count)
    recorder.plan.note(WATCHING)
