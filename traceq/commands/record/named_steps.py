"""With `--step-at`, a step ends when the function that it names returns."""

import inspect
import sys
from typing import Any

from traceq.base.errors import TraceqError
from traceq.commands.backward import is_in_backward
from traceq.commands.record.plan import WATCHING
from traceq.commands.record.recorder import Candidate, Recorder
from traceq.commands.record.wrapping import wrapped

# These return before their work is done, and a class must stay a class.
_UNSUITABLE = (
    inspect.isclass,
    inspect.iscoroutinefunction,
    inspect.isgeneratorfunction,
    inspect.isasyncgenfunction,
)


def find_steps(recorder: Recorder, namespace: dict[str, Any]) -> None:
    plan = recorder.plan
    candidate = Candidate(plan.step_at, plan.framework, work=1)

    def run(function: Any, args: Any, kwargs: Any) -> Any:
        if _is_compiling() or is_in_backward() or (thread := recorder.thread).is_in_call:
            return function(*args, **kwargs)
        if plan.skip == candidate.calls == 0:
            recorder.advance(candidate)
        thread.is_in_call = True
        try:
            result = function(*args, **kwargs)
        except Exception:
            recorder.count(candidate, failed=True)
            raise
        finally:
            thread.is_in_call = False
        recorder.count(candidate)
        return result

    module, _, path = plan.step_at.partition(":")
    *owners, name = path.split(".")
    try:
        owner = namespace[owners[0]] if owners else None
        for inner in owners[1:]:
            owner = getattr(owner, inner)
        found = inspect.getattr_static(owner, name) if owners else namespace[name]
    except (KeyError, AttributeError):
        raise TraceqError(
            f"--step-at: {module} has no `{path}`. Name a function or a Class.method, with the "
            "module that defines it."
        ) from None
    if owners and not inspect.isclass(owner):
        found = getattr(owner, name)
    is_declared = isinstance(found, (staticmethod, classmethod))
    function = found.__func__ if is_declared else found
    if not callable(function) or any(test(function) for test in _UNSUITABLE):
        raise TraceqError(
            f"--step-at: `{path}` is no ordinary function. Name a function or a Class.method that "
            "does one step and returns, and is neither async nor a generator."
        )
    stand_in = type(found)(wrapped(function, run)) if is_declared else wrapped(function, run)
    if owners:
        setattr(owner, name, stand_in)
    else:
        namespace[name] = stand_in
    plan.note(WATCHING)


def _is_compiling() -> bool:
    """Such a call is no step, and the compiler must find nothing of ours to trace."""
    if "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_compiling():
        return True
    return "jax._src.core" in sys.modules and not sys.modules["jax._src.core"].trace_state_clean()
