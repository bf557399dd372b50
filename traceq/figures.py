"""Which queries each picture needs. The drawing is in `render.plots`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from traceq.catalog import Packs
from traceq.dataset import Question
from traceq.errors import TraceqError
from traceq.integrity.results import CheckResult
from traceq.table import Cell, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def question(name: str, **parameters: Cell) -> Question:
    return Question.of(Packs().queries[name], parameters)


@dataclass(frozen=True)
class Picture:
    drawer: str
    questions: Callable[[], list[Question]]

    def draw(self, tables: list[Table], check: CheckResult) -> "Figure":
        figure: Figure = getattr(plots_module(), self.drawer)(*tables, check)
        return figure


def plots_module() -> Any:
    try:
        return import_module("traceq.render.plots")
    except ImportError as error:
        raise TraceqError("Pictures need matplotlib. Install traceq's `plot` extra.") from error


_ALL_STEPS = Question(
    "SELECT step, ts, dur, is_whole FROM ml_step ORDER BY step_id", args=frozenset()
)

PICTURES = {
    "steps": Picture("step_times", lambda: [question("steps.summary")]),
    "breakdown": Picture("breakdown", lambda: [question("steps.breakdown")]),
    "kernels": Picture("top_kernels", lambda: [question("kernels.top", limit=100)]),
    "memory": Picture("memory", lambda: [question("memory.timeline")]),
    "coverage": Picture("coverage", lambda: [question("health.density", slots=150), _ALL_STEPS]),
}
