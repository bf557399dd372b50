"""Time and work between two markers. Times are in µs."""

import pytest
from builders import US, call, kernel, kineto, note, only, query, rows, span, step, xspace

import traceq

WINDOWS = "SELECT ts / 1000, dur / 1000 FROM ml_window"
STEPS = "SELECT name, step FROM ml_kernel ORDER BY ts"


def marked(*numbers):
    """Markers of 100 µs, every 1,000 µs."""
    return [
        [step(n, 1000 * at, 100), span("aten::mm", 1000 * at, 100)] for at, n in enumerate(numbers)
    ]


def upload(launched):
    return kernel("Memcpy HtoD", launched + 5, 5, launched, cat="gpu_memcpy")


@pytest.mark.parametrize(
    ("numbers", "starts"),
    [
        ((0, 1, 2, 3), [0, 100, 1100, 2100]),
        ((0, 10, 20, 30), [0, 100, 1100, 2100]),
        ((0, 1, 50, 51), [0, 100, 2000, 2100]),
        ((0, 1, 0, 1), [0, 100, 1100, 2100]),
    ],
)
def test_windows_fill_the_time_unless_steps_are_skipped(save, numbers, starts):
    assert [ts for ts, _ in query(save(kineto(*marked(*numbers))), WINDOWS)] == starts


def test_the_time_between_two_recordings_is_in_no_step(save):
    recordings = [span("PyTorch Profiler (0)", at, 1100, "Trace", "Spans") for at in (0, 2000)]
    path = save(kineto(recordings, *marked(0, 1, 2, 3)))
    assert [ts for ts, _ in query(path, WINDOWS)] == [0, 100, 2000, 2100]


def test_work_before_the_longest_pause_is_the_earlier_steps(save):
    times = {"adam": 110, "scale": 130, "plan": 980, "after the last": 1110}
    path = save(
        kineto(*marked(0, 1), *(kernel(name, at + 5, 10, at) for name, at in times.items()))
    )
    assert query(path, STEPS) == [("adam", 0), ("scale", 0), ("plan", 1), ("after the last", None)]
    assert query(path, WINDOWS) == [(0, 145), (145, 955)]


@pytest.mark.parametrize(
    ("between", "owner"),
    [([], 0), (upload(115), 1), (note("next_batch", 115, 3), 1)],
    ids=["nothing", "a copy", "a loader"],
)
def test_what_prepares_a_batch_is_the_later_steps(save, between, owner):
    path = save(kineto(*marked(0, 1), kernel("a", 112, 2, 110), between, kernel("b", 140, 5, 130)))
    assert query(path, STEPS) == [("a", 0), ("b", owner)]


def test_an_optimizers_own_copy_prepares_no_batch(save):
    optimizer = note("Optimizer.step#Adam.step", 105, 40), upload(110), kernel("adam", 140, 5, 130)
    assert query(save(kineto(*marked(0, 1), *optimizer)), STEPS) == [("adam", 0)]


def test_ops_on_the_cpu_are_divided_likewise(save):
    path = save(kineto(*marked(0, 1), span("aten::add_", 110, 90), span("aten::stack", 950, 40)))
    assert query(path, "SELECT step FROM ml_op ORDER BY ts") == [(0,), (0,), (1,), (1,)]
    assert query(path, WINDOWS) == [(0, 200), (200, 900)]


def test_a_loader_between_markers_is_the_cause(save):
    frames = [span("train.py(7): next_batch", at, 890, "python_function") for at in (105, 1105)]
    with traceq.load(save(kineto(*marked(0, 1, 2), frames))) as trace:
        assert rows(trace.run("input.wait"), "wait_ns") == [(0,), (890 * US,), (890 * US,)]
        assert trace.explain().causes[0].code == "input"


@pytest.mark.parametrize("suffix", ["json", "pftrace"])
def test_a_cut_keeps_its_steps_parts_of_the_gaps(save, cli, tmp_path, suffix):
    launches = [at + offset for at in range(0, 4000, 1000) for offset in (10, 110, 980)]
    path = save(kineto(*marked(0, 1, 2, 3), *(kernel("k", at + 5, 10, at) for at in launches)))
    part = tmp_path / f"part.{suffix}"
    cli("convert", path, "--steps", "1:2", "-o", part)
    assert query(part, WINDOWS) == query(path, WINDOWS)[1:3]
    assert query(part, STEPS)[1:] == [("k", 1)] * 3 + [("k", 2)] * 3


def test_kernels_with_the_id_0_take_the_launches_that_have_no_kernel(save):
    events = [span("nccl", 5, 5, "kernel", 0, 20, correlation=0), *marked(0, 1)]
    for at in (0, 1000):
        events += [kernel("gemm", at + 15, 50, at + 10)]
        events += [call("hipExtLaunchKernel", at + 20, correlation=10**7 + at)]
        events += [span("nccl", at + 65, 30, "kernel", 0, 20, correlation=0)]
    path = save(kineto(*events))
    assert only(path).steps.recorded == 2
    assert query(path, "SELECT step FROM ml_collective") == [(None,), (0,), (1,)]


def test_rocms_own_copy_kernels_are_transfers(save):
    path = save(kineto(kernel("__amd_rocclr_copyBuffer", 5, 9, 1), kernel("gemm", 15, 9, 2)))
    assert query(path, "SELECT name FROM ml_transfer") == [("__amd_rocclr_copyBuffer",)]


@pytest.mark.parametrize("name", ["converted.json", "converted.pftrace"])
def test_in_an_xspace_they_are_kernels_and_stay_so_when_converted(save, tmp_path, name):
    fill = "__amd_rocclr_fillBufferAligned.kd"
    work = [(name, at, 9, {"kernel_details": "r"}) for name, at in ((fill, 5), ("gemm", 15))]
    path = save(xspace({"/device:GPU:0": {"Stream #1": work}}), "host.xplane.pb")
    traceq.convert(path, tmp_path / name)
    for each in (path, tmp_path / name):
        assert query(each, "SELECT name FROM ml_kernel ORDER BY ts") == [(fill,), ("gemm",)]
