"""What must hold for any simulated job, however far its hosts run ahead."""

import itertools
from dataclasses import replace

import pytest
from builders import US, rows
from hypothesis import example, given
from hypothesis import strategies as st
from simulated import SLOW_RANK, examples, jobs, loaded
from simulator import Job, simulate

PARTS = ["compute_ns", "exposed_comm_ns", "exposed_transfer_ns", "input_ns", "host_ns", "idle_ns"]


def blame(job):
    with loaded(simulate(job)) as trace:
        found = trace.run("ranks.stragglers")
    assert all(0 <= share <= 1 for share in found.share)
    return sorted(rows(found, "rank", "verdict", "caused_ns"))


def test_the_simulator_on_a_job_worked_by_hand():
    first, slow = simulate(Job(steps=2, buckets=1, slow_rank=1, slow_by_us=30))
    # The barrier takes 5 + 60, and the first launch 5. Then come 2 kernels, the wait of 30, the
    # all-reduce and the optimizer.
    assert first.truth() == [(0, 460, 300, 150), (460, 850, 300, 90)]
    assert (first.waited_us(), slow.waited_us()) == (60, 0)


@pytest.mark.slow
@examples(12)
@given(jobs)
@example(SLOW_RANK)
def test_windows_and_their_parts(job):
    rank = simulate(job)[0]
    with loaded([rank]) as trace:
        windows = rows(trace.sql("SELECT ts, ts + dur AS until FROM ml_window ORDER BY step_id"))
        parts, advice = trace.run("steps.breakdown"), trace.run("steps.advice")
    truth = rank.truth()
    assert all(one[1] <= following[0] for one, following in itertools.pairwise(windows))
    assert windows == [(step.start * US, step.end * US) for step in truth]
    lengths = [end - start for start, end in windows]
    assert list(parts[PARTS].sum(axis=1)) == list(parts.dur_ns) == lengths
    assert rows(parts, "compute_ns", "exposed_comm_ns") == [
        (step.compute * US, step.exposed_comm * US) for step in truth
    ]
    assert all(0 <= share <= 1 for share in advice.share)


@pytest.mark.slow
@examples(4)
@given(jobs, st.integers(0, 1), st.integers(1, 7500), st.integers(1, 10**7))
@example(SLOW_RANK, 2, 7500, 10**6)
@example(Job(), 1, 7500, 1)
def test_blame_ignores_a_profilers_start_and_a_clock(job, moved, late_us, offset_us):
    before = blame(job)
    stragglers = [rank for rank, verdict, _ in before if verdict == "straggler"]
    assert stragglers == ([] if job.slow_rank is None else [job.slow_rank])
    assert blame(replace(job, profiler_start_us={moved: late_us})) == before
    assert blame(replace(job, clock_offset_us={moved: offset_us})) == before


def test_a_straggler_costs_the_others_mean_wait():
    waited = simulate(SLOW_RANK)[0].waited_us()
    assert blame(SLOW_RANK) == [(0, None, 0), (1, "straggler", waited * US), (2, None, 0)]
