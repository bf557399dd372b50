"""The diagnosis from training logs: timeouts, and each rank's last step."""

import re
from collections import Counter
from dataclasses import dataclass, field

from traceq.formats.log_lines import Log
from traceq.hangs.result import Opinion
from traceq.hangs.stacks import Who, name_of
from traceq.integrity.findings import finding
from traceq.words import count, duration, printable, shorten

_TIMEOUT = re.compile(
    r"Watchdog caught collective operation timeout.*|Timed out waiting \d+ms for \w+ operation.*"
)
_STALL = re.compile(r"Watchdog triggered.*")
_FINISHED = re.compile(
    r"done training in|Training completed|'train_runtime'|`Trainer\.fit` stopped"
    r"|\[after training is done\]|Reached max_step"
)


@dataclass
class Voice:
    """The lines of one process."""

    last_step: int | None = None
    timeout: str | None = None
    stall: str | None = None
    rank: int | None = None


@dataclass
class LogSummary:
    name: str
    # By ("rank" | "local" | "file", number).
    voices: dict[tuple[str, int], Voice] = field(default_factory=dict)
    finished: bool = False
    silence: tuple[int, str] = (0, "")


def summarise(log: Log, name: str) -> LogSummary:
    summary = LogSummary(name)
    latest: tuple[int, str] | None = None
    for line in log.lines([]):
        if line.local_rank is not None:
            key = ("local", line.local_rank)
        else:
            key = ("file", 0) if line.rank is None else ("rank", line.rank)
        voice = summary.voices.setdefault(key, Voice())
        voice.rank = voice.rank if line.rank is None else line.rank
        if line.step is not None:
            # It went on, so what came before was survived.
            voice.last_step, voice.timeout, voice.stall = line.step, None, None
            summary.finished = False
        elif timeout := _TIMEOUT.search(line.text):
            voice.timeout = voice.timeout or timeout[0]
        elif stall := _STALL.search(line.text):
            voice.stall = voice.stall or stall[0]
        summary.finished |= bool(_FINISHED.search(line.text))
        if line.is_timed and (latest is None or line.ts >= latest[0]):
            if latest:
                summary.silence = max(summary.silence, (line.ts - latest[0], latest[1]))
            latest = line.ts, line.text
    return summary


def diagnose(logs: list[tuple[int | None, LogSummary]]) -> Opinion:
    """Each log comes with the rank in its file's name."""
    voices = _by_rank(logs)
    steps = {who: voice.last_step for who, voice in voices.items() if voice.last_step is not None}
    furthest = max(steps.values(), default=None)
    progress = "no step was reached" if furthest is None else f"the last step is {furthest}"
    opinion = Opinion(summary=f"Logs: {count(len(logs), 'file')}; {progress}.")
    behind = [who for who, step in steps.items() if step != furthest]
    lag = f" Behind it: {name_of(behind)}, at step {min(steps.values())}." if behind else ""
    timed_out = [who for who, voice in voices.items() if voice.timeout]
    stalled = [who for who, voice in voices.items() if voice.stall]
    remedy = "Flight Recorder dumps or py-spy stacks from every rank would show where it is."

    if timed_out or stalled:
        first = voices[(timed_out or stalled)[0]]
        quoted = shorten(printable(first.timeout or first.stall or ""), 200)
        message = f"{name_of(timed_out or stalled)} logged “{quoted}”, and {progress}.{lag}"
        suspects = behind
        silent = [
            who for who, voice in voices.items() if not voice.timeout and _took_part(who, voice)
        ]
        if timed_out and not behind and 0 < len(silent) <= len(timed_out):
            suspects = silent
            message += f" There is no timeout from {name_of(silent)}, which probably never arrived."
        opinion.culprits = {who for who in suspects if isinstance(who, int)}
        code = "collective-timeout" if timed_out else "step-stalled"
        opinion.findings.append(finding(code, message, remedy, ranks=sorted(opinion.culprits)))
    elif any(summary.finished for _, summary in logs) and not behind:
        opinion.is_healthy = True
        opinion.summary += " Training ran to its end."
    else:
        gap, line = max(summary.silence for _, summary in logs)
        message = f"The logs show neither a timeout nor the end of training; {progress}.{lag}"
        if gap:
            message += (
                f" The longest silence, {duration(gap)}, follows “{shorten(printable(line), 160)}”."
            )
        remedy = "If the log has been silent for much longer than that, it is a hang. " + remedy
        opinion.findings.append(finding("log-inconclusive", message, remedy))
    return opinion


def _took_part(who: Who, voice: Voice) -> bool:
    return isinstance(who, int) or voice.last_step is not None


def _by_rank(logs: list[tuple[int | None, LogSummary]]) -> dict[Who, Voice]:
    """A launcher's prefix is the global rank too, unless several hosts' logs have the same one."""
    uses = Counter(key for _, summary in logs for key in summary.voices)
    voices: dict[Who, Voice] = {}
    for file_rank, summary in logs:
        prefixed = [key for key in summary.voices if key[0] != "file"]
        for (kind, number), voice in summary.voices.items():
            who: Who = summary.name
            if voice.rank is not None:
                who = voice.rank
            elif kind == "local" and uses[kind, number] == 1:
                who = number
            elif file_rank is not None and len(prefixed) <= 1:
                who = file_rank
            elif kind == "local":
                who = f"{summary.name} (local rank {number})"
            merged = voices.setdefault(who, voice)
            merged.timeout, merged.stall = (
                merged.timeout or voice.timeout,
                merged.stall or voice.stall,
            )
            if voice.last_step is not None:
                merged.last_step = max(merged.last_step or 0, voice.last_step)
    return voices
