import pytest
from builders import FIXTURES, call, codes, cpu_steps, kineto, note, only, query, span, step, xspace

import traceq


@pytest.mark.parametrize(
    ("fixture", "steps", "source", "inferred"),
    [
        ("jax_whole/host.xplane.pb", 20, "train", False),
        ("jax_whole/perfetto_trace.json.gz", 20, "train", False),
        ("jax_unmarked/host.xplane.pb", 20, "PjitFunction(train_step)", True),
        ("jax_unmarked/perfetto_trace.json.gz", 20, "PjitFunction(train_step)", True),
        ("torch_base.json.gz", 30, "ProfilerStep#N", False),
        ("torch_detailed.json.gz", 4, "ProfilerStep#N", False),
        ("torch_unmarked.json.gz", 5, "Optimizer.step#SGD.step", True),
    ],
)
def test_recorded_traces_are_whole(fixture, steps, source, inferred):
    trace = only(FIXTURES / fixture, expect_steps=steps)
    assert (trace.verdict, codes(trace)) == ("complete", [])
    assert (trace.steps.recorded, trace.steps.source, trace.steps.inferred) == (
        steps,
        source,
        inferred,
    )


@pytest.mark.parametrize(
    ("expected", "verdict", "found"),
    [(3, "complete", []), (4, "truncated", ["steps-missing"]), (2, "complete", ["steps-extra"])],
)
def test_expected_count(save, expected, verdict, found):
    trace = only(save(kineto(cpu_steps([10] * 3))), expect_steps=expected)
    assert (trace.verdict, codes(trace)) == (verdict, found)


def test_strict_fails_on_a_warning(save):
    assert (
        only(save(kineto(cpu_steps([10] * 3))), expect_steps=2, strict=True).verdict == "truncated"
    )


def test_a_stub_is_partial_although_stopping_the_profiler_lands_in_it(save):
    stub = [
        step(2, 20, 9),
        span("stop", 21, 5, "python_function"),
        call("cudaDeviceSynchronize", 22),
    ]
    trace = only(save(kineto(cpu_steps([10, 10]), stub)))
    assert (trace.verdict, trace.steps.recorded, trace.steps.partial) == ("complete", 2, 1)


def test_an_unfinished_marker_is_partial(save):
    trace = only(save(kineto(cpu_steps([10]), step(1, 10, 9, finished=False), span("op", 11, 1))))
    assert (trace.verdict, trace.steps.recorded, trace.steps.partial) == ("complete", 1, 1)


def test_the_gpus_copy_of_a_marker_is_not_a_step(save):
    copy = span("ProfilerStep#1", 500, 5, "gpu_user_annotation", pid=0)
    assert only(save(kineto(cpu_steps([10, 10]), copy))).steps.recorded == 2


def test_a_lone_step_zero_yields_to_inferred_steps(save):
    updates = [note("Optimizer.step#SGD.step", at, 5) for at in (10, 20, 30)]
    steps = only(save(kineto(step(0, 0, 40), updates))).steps
    assert (steps.recorded, steps.inferred) == (3, True)


def test_too_few_inferred_steps_prove_no_loss():
    trace = only(FIXTURES / "torch_unmarked.json.gz", expect_steps=6)
    assert (trace.verdict, codes(trace)) == ("unknown", ["no-step-markers"])


def test_no_steps_is_unknown_only_if_some_were_expected(save):
    path = save(kineto(span("aten::mm", 0, 1)))
    assert (only(path).verdict, only(path, expect_steps=1).verdict) == ("complete", "unknown")


@pytest.mark.parametrize("pattern", ["[pl]batch", "*batch"])
def test_step_name_counts_the_outer_of_nested_markers(save, pattern):
    events = [note("[pl]batch", at + inset, 10 - 2 * inset) for at in (0, 10) for inset in (0, 1)]
    assert only(save(kineto(events)), step_name=pattern).steps.recorded == 2


def test_a_data_loaders_last_call_finds_no_batch(save):
    fetches = [note("enumerate(DataLoader)#Iter.__next__", at, 2) for at in (0, 10, 20)]
    steps = only(save(kineto(fetches, span("op", 3, 5), span("op", 13, 5)))).steps
    assert (steps.recorded, steps.partial) == (2, 1)


def test_vllm_engine_steps_are_inferred(save):
    events = [note(f"execute_context_0(0)_generation_{n}({n})", 10 * n, 5) for n in (1, 2, 3)]
    assert only(save(kineto(events))).steps.recorded == 3


def test_a_tpus_steps_line_counts_once_for_all_cores(save):
    core = {"Steps": [(str(n), 10 * n, 9, {}) for n in range(3)]}
    assert only(save(xspace({"/device:TPU:0": core, "/device:TPU:1": core}))).steps.recorded == 3


@pytest.mark.parametrize(
    ("numbers", "has_gap"),
    [([0, 1, 2, 5, 6], True), ([0, 10, 20, 40], True), ([0, 10, 20], False), ([0, 1, 0, 1], False)],
)
def test_step_gap(save, numbers, has_gap):
    events = [[step(n, 10 * at, 10), span("op", 10 * at + 1, 1)] for at, n in enumerate(numbers)]
    assert codes(only(save(kineto(*events)))) == ["step-gap"] * has_gap


def test_evaluation_steps_that_share_the_counter_are_no_gap(save):
    names = ["train", "train", "eval", "train"]
    marks = [(name, 10 * n, 9, {"step_num": n}) for n, name in enumerate(names)]
    trace = only(save(xspace({"/host:CPU": {"python": marks}})))
    assert (trace.verdict, trace.steps.recorded) == ("complete", 3)


def test_raise_for_verdict(save):
    path = save(kineto(cpu_steps([10])))
    traceq.check(path, expect_steps=1).raise_for_verdict()
    with pytest.raises(traceq.IncompleteTraceError, match="1 of 2 steps"):
        traceq.check(path, expect_steps=2).raise_for_verdict()


def bounds(path):
    return query(path, "SELECT ts / 1000, (ts + dur) / 1000 FROM ml_step ORDER BY step_id")


def fetch(at):
    return note("enumerate(DataLoader)#Iter.__next__", at, 2)


def jitted(functions):
    """A call of 5 µs every 10 µs."""
    names = enumerate(functions.split())
    return [(f"PjitFunction({name})", 10 * at, 5, {}) for at, name in names]


def test_a_slow_last_batch_is_whole_and_teardown_is_left_out(save):
    early = [[fetch(at), span("mm", at + 2, 3), span("add", at + 6, 2)] for at in (0, 10, 20)]
    last = [fetch(30), span("mm", 32, 3), span("add", 90, 10)]
    teardown = [span("add", 101, 2), span("save", 104, 500)]
    assert bounds(save(kineto(*early, last, teardown)))[-1] == (30, 100)


def test_a_slow_last_call_is_whole_and_teardown_is_left_out(save):
    waits = [
        ("$api.py:1 block_until_ready", at, dur, {}) for at, dur in [(5, 3), (15, 3), (25, 75)]
    ]
    teardown = [("$api.py:1 block_until_ready", 101, 500, {})]
    host = {"python": jitted("f f f") + waits + teardown, "pool": [("f", 0, 900, {})]}
    assert bounds(save(xspace({"/host:CPU": host}))) == [(0, 10), (10, 20), (20, 100)]


def test_teardown_is_not_taken_for_the_next_batchs_preparation(save):
    host = jitted("f f f f")[1:] + [("DevicePut", at, 2, {}) for at in (7, 17, 27, 500)]
    assert bounds(save(xspace({"/host:CPU": {"python": host}})))[-1] == (30, 35)


def test_a_wait_that_is_recorded_only_at_its_end_still_ends_the_last_step(save):
    host = jitted("f f f") + [("Await", at, 1, {}) for at in (8, 18, 200, 900)]
    assert bounds(save(xspace({"/host:CPU": {"python": host}})))[-1] == (20, 201)


@pytest.mark.parametrize(
    ("loop", "source", "period"),
    [
        ("f f g ", "g", 30),
        ("g f f f ", "g", 40),
        ("forward forward update ", "update", 30),
        ("micro_step micro_step micro_step apply ", "apply", 40),
        ("train_step " * 5 + "eval_step ", "train_step", None),
        ("train_step " * 5 + "g ", "train_step", None),
        ("f " * 5 + "update_metrics ", "f", None),
        ("f " * 5 + "abs _mean ", "f", None),
        ("layer " * 6 + "head ", "head", 70),
    ],
)
def test_the_step_among_jitted_calls(save, loop, source, period):
    path = save(xspace({"/host:CPU": {"python": jitted(loop * 3)}}))
    steps = only(path).steps
    assert (steps.source, steps.recorded) == (f"PjitFunction({source})", 3 if period else 15)
    if period:
        assert bounds(path) == [(0, period), (period, 2 * period), (2 * period, 3 * period - 5)]


def test_a_module_that_runs_twice_a_step_is_not_the_step(save):
    names = ["jit_f(1)", "jit_f(1)", "jit_g(2)"] * 3
    core = {"XLA Modules": [(name, 10 * at, 9, {}) for at, name in enumerate(names)]}
    assert bounds(save(xspace({"/device:TPU:0": core}))) == [(0, 29), (30, 59), (60, 89)]


@pytest.mark.parametrize(("second", "has_loader"), [("Adam", True), ("SGD", True), ("SGD", False)])
def test_two_optimizers_make_one_step(save, second, has_loader):
    events = [
        [
            fetch(at) if has_loader else span("mm", at, 2),
            note("Optimizer.step#Adam.step", at + 3, 2),
            note(f"Optimizer.step#{second}.step", at + 8, 2),
        ]
        for at in (0, 10, 20)
    ]
    assert bounds(save(kineto(*events))) == [(0, 10), (10, 20), (20, 30)]


def test_sglang_marks_its_steps(save):
    names = ["step[EXTEND bs=1 toks=9]", "step[DECODE bs=1]", "step[DECODE bs=2]"]
    marked = [
        [span(name, 10 * n, 9, "user_annotation"), span("aten::mm", 10 * n + 1, 2)]
        for n, name in enumerate(names)
    ]
    steps = only(save(kineto(*marked))).steps
    assert (steps.recorded, steps.inferred) == (3, False)


@pytest.mark.parametrize(("trains", "whole"), [((0, 1), 2), ((0, 1, 2), 3), ((), 3)])
def test_a_last_step_that_only_fetches_is_a_stub_unless_all_do(save, trains, whole):
    events = [span("aten::mm", 100 * n + 50, 10) for n in trains]
    for n in range(3):
        fetch = note("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 100 * n + 1, 20)
        events += [step(n, 100 * n, 100), fetch, span("aten::stack", 100 * n + 5, 5)]
    assert only(save(kineto(events))).steps.recorded == whole
