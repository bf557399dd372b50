"""Words what the command's processes noted: what they recorded, or why they did not."""

from dataclasses import dataclass

from traceq._version import __version__
from traceq.commands.record import plan as notes
from traceq.commands.record.plan import Plan

NOT_HOOKED = (
    "No Python of the command loads traceq's start-up hook. Run Python without -I, -E and -S, and "
    "keep what PYTHONPATH holds. With a container, put `traceq record` inside it."
)
_NAME_THEM = "Name the function that does one step, with --step-at MODULE:FUNCTION."
_CHECK_COMMAND = "If it starts the job elsewhere, or sets PYTHONPATH, put `traceq record` there."


@dataclass(frozen=True)
class Outcome:
    status: int
    has_traces: bool
    summary: str
    problems: list[str]


def problems(plan: Plan) -> list[str]:
    """Those that can be told while the command runs. A note is empty until it has been written."""
    lacking = [
        f"The command's Python cannot load traceq {__version__}: {python}. Install it there, with "
        "that Python's `-m pip install`."
        for python in plan.noted(notes.NO_TRACEQ)
        if python
    ]
    return [*lacking, *filter(None, plan.noted(notes.FAULT))]


def of(plan: Plan, directory: str, status: int) -> Outcome:
    found, recorded = problems(plan), plan.noted(notes.RECORDED)
    if not recorded:
        return Outcome(status, False, "", found or [_why_nothing(plan, status)])
    if len(recorded) > 1:
        found.append("The processes recorded different steps. Choose with --skip or --step-at.")
    summary = f"Recorded in {directory}. Each step ends with {'; or '.join(recorded)}."
    return Outcome(status, True, summary, found)


def _why_nothing(plan: Plan, status: int) -> str:
    module, _, function = plan.step_at.partition(":")
    if not plan.noted(notes.STARTED):
        return NOT_HOOKED
    if stepped := plan.noted(notes.STEPPED):
        return (
            f"The command ended before the first step to record: {stepped[0]}. Run more steps, "
            "give a lower --skip, or name other steps with --step-at."
        )
    if plan.noted(notes.BEGUN):
        return (
            "The process that ran the steps was killed, or left through os._exit, before it wrote "
            "a trace. Record earlier steps, with --skip and --steps."
        )
    if not plan.noted(notes.WATCHING):
        why = f"the command imported neither PyTorch nor JAX. {_CHECK_COMMAND}"
        if plan.framework:
            why = f"the command did not import {plan.framework}. Check --framework."
        if module:
            why = f"the command did not import {module}. Check the module of --step-at."
        if plan.noted(notes.UNDEFINED):
            why = f"the script has no `{function}` at its top level. Check --step-at."
    elif module:
        why = (
            f"{plan.step_at} was never called by that name. Give --step-at the module that defines "
            "it, and a function outside jax.jit, torch.compile and backward()."
        )
    else:
        why = f"no PyTorch optimizer stepped, and no jitted program repeated. {_NAME_THEM}"
    return f"No step was found{' before the command failed' * bool(status)}: {why}"
