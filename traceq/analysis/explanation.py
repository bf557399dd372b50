"""Takes the stalls out of the replay one after another. Each costs what that saves."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from traceq.analysis.causes import STALLS, serving
from traceq.analysis.causes.computing import Judged, judge
from traceq.analysis.causes.stall import Change, Cost, Diagnosis, Setting
from traceq.analysis.causes.wording import main_part, place, quoted
from traceq.analysis.replay import Outcome, Replay
from traceq.base.words import duration
from traceq.model import labels
from traceq.model.job import Job
from traceq.model.labels import Label

LEAST_SHARE = 0.02
# With this much of a cause on one rank, the cause is that rank's.
_ON_ONE_RANK = 0.8


class Found(NamedTuple):
    code: str
    # Over all steps: what it saved in its turn, and what it saves alone.
    cost: int
    saving: int | None
    diagnosis: Diagnosis


@dataclass
class Explanation:
    total: int
    # The costliest first, without the smallest.
    causes: list[Found]
    # What is left of the total without any stall, and how that was judged.
    computing: Counter[str]
    judged: dict[str, Judged]
    # The member with most computation on the path.
    member: int
    setting: Setting
    # The share of its device's peak that each modelled label reaches.
    of_peak: dict[Label, float]
    # Ranks that are slower than their peers, however little taking that out saves.
    slow_ranks: list[int | str]


def explain(replay: Replay) -> Explanation:
    job, state, total = replay.job, replay.recorded, replay.recorded.total
    costs: list[tuple[str, int, bool, Cost]] = []
    slow_ranks = []
    for code, stall in STALLS.items():
        if change := stall.take_out(state):
            after = replay.run(change.lengths)
            # Evening ranks out can lengthen a step. That is no cause, and is not kept.
            if (saved := state.total - after.total) >= 0:
                if saved >= max(LEAST_SHARE * total, 1):
                    costs.append((code, saved, state is replay.recorded, _cost(state, change)))
                if code == "straggler":
                    slow_ranks = change.evidence["ranks"]
                state = after

    path = state.path
    time = path.end - path.start
    member = int(np.bincount(path.member, time, len(job.ranks)).argmax())
    setting = _setting(replay, member)
    causes = []
    for code, saved, was_first, cost in costs:
        if cost.total:
            alone = saved if was_first else _saving(replay, code)
            causes.append(Found(code, saved, alone, _diagnosed(code, cost, setting)))
    left: Counter[str] = Counter()
    judged, of_peak = {}, _peak_shares(job)
    for code in (labels.COMPUTE, labels.MEMORY_BOUND):
        own = job.graph.label.only(path.piece).where(lambda label: label.cause == code)  # noqa: B023
        if (cost := Cost.of(job, path.piece, path.step, time * own)).total:
            left[code] = round(state.total * cost.total / time.sum())
            judged[code] = judge(code, cost, of_peak, setting)
            if left[code] >= LEAST_SHARE * total:
                causes.append(Found(code, left[code], None, _placed(judged[code].diagnosis, cost)))
    causes.sort(key=lambda found: (-found.cost, found.code))
    return Explanation(total, causes, left, judged, member, setting, of_peak, slow_ranks)


def _saving(replay: Replay, code: str) -> int:
    change = STALLS[code].take_out(replay.recorded)
    return replay.recorded.total - replay.run(change.lengths).total if change else 0


def _cost(state: Outcome, change: Change) -> Cost:
    """The evidence is what the change shortened on the path, or failing that anywhere."""
    job, path = state.job, state.path
    shorter = (state.lengths.piece - change.lengths.piece).clip(0)
    if change.blamed is not None:
        shorter = state.lengths.piece * change.blamed
    time = np.minimum(path.end - path.start, shorter[path.piece])
    if change.lengths.gap is not state.lengths.gap:
        time += path.start - path.ready
    shorter *= state.replay.in_steps
    if time.any():
        cost = Cost.of(job, path.piece, path.step, time)
    elif shorter.any():
        cost = Cost.of(job, np.arange(len(shorter)), job.graph.step.astype(np.int64), shorter)
    else:
        cost = Cost.of(job, path.piece, path.step, path.end - path.ready)
    by_rank: Counter[int | None] = Counter()
    for rank, ns in zip(job.ranks, np.bincount(job.member, shorter).tolist(), strict=False):
        by_rank[rank.number] += ns
    ((rank_number, most),) = by_rank.most_common(1)
    is_shared = any(len(step.ends) > 1 for step in state.replay.steps)
    if is_shared and len(by_rank) > 1 and most > _ON_ONE_RANK * by_rank.total():
        cost.evidence["rank"] = rank_number
    cost.evidence |= change.evidence
    return cost


def _setting(replay: Replay, member: int) -> Setting:
    job = replay.job
    traits = job.ranks[member].traits
    steps: list[int | None] = [step.number for step in replay.steps if step.number is not None]
    phase = replay.steps[0].phase if replay.steps else None
    return Setting(traits, steps, replay.lacks_ranks, job.has_loose_messages, _remedy_within, phase)


def _remedy_within(cost: Cost, setting: Setting) -> str:
    inner = cost.by(lambda label: label.cause).most_common(1)[0][0]
    own = Counter({label: ns for label, ns in cost.labels.items() if label.cause == inner})
    return _diagnosis(
        inner if inner in STALLS else labels.HOST, replace(cost, labels=own), setting
    ).remedy


def _diagnosis(code: str, cost: Cost, setting: Setting) -> Diagnosis:
    found = STALLS[code].diagnose(cost, setting)
    found.remedy = serving.remedy(code, cost, setting) or found.remedy
    return found


def _diagnosed(code: str, cost: Cost, setting: Setting) -> Diagnosis:
    found = _diagnosis(code, cost, setting)
    found.evidence = {"name": cost.main_name} | cost.evidence | found.evidence
    if "rank" in cost.evidence and "ranks" not in cost.evidence:
        found.message += f" It lies on rank {cost.evidence['rank']}."
    step, length = cost.by_step.most_common(1)[0]
    if len(setting.steps) > 2 and length > 0.75 * cost.total:
        found.evidence["step"] = step
        found.message += f" Step {step} alone has {duration(length)} of it." * (
            "steps" not in found.evidence
        )
    return _placed(found, cost)


def _placed(found: Diagnosis, cost: Cost) -> Diagnosis:
    """Says where to find it in the user's code, unless its own diagnosis has ruled that out."""
    evidence = found.evidence
    if scope := evidence.setdefault("scope", main_part(cost.by(lambda it: it.scope), cost.total)):
        found.message += f" The scope with most: {quoted(scope.rpartition('/')[2])}."
    if line := evidence.setdefault("line", main_part(cost.by(lambda it: it.line), cost.total)):
        found.message += f" The line with most: {place(line)}."
    if hlo := main_part(cost.by(lambda label: label.hlo), 0):
        evidence["hlo"] = hlo
    return found


def _peak_shares(job: Job) -> dict[Label, float]:
    modelled: dict[Label, float] = defaultdict(float)
    at_peak: dict[Label, float] = defaultdict(float)
    for rank in job.ranks:
        if rank.rates is not None:
            for at in np.flatnonzero(rank.rates[0]).tolist():
                modelled[rank.graph.label.values[at]] += rank.rates.item(0, at)
                at_peak[rank.graph.label.values[at]] += rank.rates.item(1, at)
    return {label: at_peak[label] / ns for label, ns in modelled.items()}
