"""The sentences above the causes: whether the run is healthy, and its MFU."""

import numpy as np

from traceq.analysis.causes.computing import IMPOSSIBLE, NEAR_PEAK
from traceq.analysis.causes.wording import named_ranks
from traceq.analysis.explanation import Explanation
from traceq.analysis.replay import Replay
from traceq.base.words import duration, printable
from traceq.integrity.results import CheckResult
from traceq.model.labels import COMPUTE, MEMORY_BOUND
from traceq.model.rank import Rank
from traceq.work.nesting import NONE

_LEAST_COMPUTATION = 0.9
_MOST_MEMORY_BOUND = 1 / 3
# With less of the kernels' time in the cost model, the MFU gets a caveat, or is left out.
_WELL_COVERED, _BARELY_COVERED = 0.9, 0.5


def judge(found: Explanation, replay: Replay, check: CheckResult) -> tuple[bool, str]:
    computing, traits = found.computing.total() / found.total, found.setting.traits
    if traits.lacks_device:
        return False, "The device's work was not recorded, so this shows only the host."
    words = f"{computing:.0%} of the step is computation."
    if found.setting.lacks_ranks and replay.job.matches.member.size:
        words += (
            " Some ranks are not here or lack these steps, so a slow one among them would pass for "
            "communication."
        )
        # A wait for a missing stage stays as it was, and hides what a faster rank would save.
        is_costed = any(each.code == "straggler" for each in found.causes)
        has_messages = any(rank.traits.messages for rank in replay.job.ranks)
        if found.slow_ranks and (has_messages or not is_costed):
            words += (
                f" Slower than their peers: {named_ranks(found.slow_ranks)}. Without the "
                "missing ranks, the full cost cannot be told."
            )
    if computing < _LEAST_COMPUTATION or any(
        each.saving is not None and 20 * each.cost > found.total for each in found.causes
    ):
        return False, words
    arithmetic = found.judged.get(COMPUTE)
    is_moving = found.computing[MEMORY_BOUND] > _MOST_MEMORY_BOUND * found.total
    rate = arithmetic.peak_share if arithmetic else None
    if not is_moving and (rate is None or rate > IMPOSSIBLE):
        subject = "the device" if traits.device else "the computation"
        return False, f"Nothing stalls {subject}, and its efficiency is unknown: {words}"
    is_near_peak = arithmetic and (rate or 0) >= NEAR_PEAK and not arithmetic.has_remedy
    if is_near_peak and not is_moving and check.verdict == "complete":
        return True, f"This looks healthy: {words}"
    return False, f"The step hardly stalls: {words}"


def left_out(rank: Rank, explained: int) -> str:
    lead = rank.traits.lead_ns
    if lead < explained / 4:
        return ""
    return (
        f"The first step's marker begins {duration(lead)} earlier, while the device still runs "
        "older work. That time is left out."
    )


def mfu(replay: Replay, member: int) -> tuple[float | None, str]:
    """The mean over a trace's devices, and what it is measured against."""
    job, rank = replay.job, replay.job.ranks[member]
    ends = np.array([step.ends[member] for step in replay.steps if member in step.ends], np.int64)
    own = rank.periods.step[np.searchsorted(rank.periods.piece, ends - job.first_piece[member])]
    if not (flops := rank.flops) or not len(own):
        return None, ""
    window = (rank.steps.end - rank.steps.start)[own].sum() if own[0] != NONE else flops.span
    chosen = own if own[0] != NONE else slice(None)
    at_peak, time, covered = (column[chosen].sum() for column in flops[:3])
    if not (at_peak and window) or covered < _BARELY_COVERED * time:
        return None, ""
    words = f"MFU is against the {printable(flops.peak)} peak"
    words += f", on rank {rank.number}" if len(job.ranks) > 1 and rank.number is not None else ""
    if covered < _WELL_COVERED * time:
        words += (
            f", and leaves out the {1 - covered / time:.0%} of kernel time that has no cost model"
        )
    if at_peak > IMPOSSIBLE * window:
        return None, "The MFU would be over 100%, so a shape, a type or the device's peak is wrong."
    return float(at_peak / window), words + "."
