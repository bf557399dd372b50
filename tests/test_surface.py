import dataclasses
import json
import shutil
import subprocess
import typing

import pytest
from builders import cpu_steps, gpu_steps, kineto, query, rows

import traceq

STEP_REGEX = r"it=(\d+)"


@pytest.fixture
def cpu(save):
    return save(kineto(cpu_steps([100, 200, 300])), "cpu.json")


@pytest.fixture
def gpu(save):
    return save(kineto(gpu_steps(steps=4, kernels=25)), "gpu.json")


@pytest.fixture
def log(save):
    return save("".join(f"2024-01-01 00:00:0{n} it={n}\n" for n in range(4)), "train.txt")


def test_functions_and_their_nested_result_types_are_exported():
    def dataclasses_in(hint):
        if dataclasses.is_dataclass(hint):
            yield hint
            inner = typing.get_type_hints(hint).values()
        else:
            inner = typing.get_args(hint)
        for each in inner:
            yield from dataclasses_in(each)

    # The second pass runs after every submodule has been imported.
    for name in ("check", "convert", "diff", "hang", "info", "report") * 2:
        types = list(dataclasses_in(typing.get_type_hints(getattr(traceq, name))["return"]))
        assert types[0].__name__ == f"{name.title()}Result"
        for each in types:
            assert each.__name__ in traceq.__all__
            assert getattr(traceq, each.__name__) is each


def test_info(cli, cpu, tmp_path):
    result = traceq.info([cpu, tmp_path / "absent.json"])
    (trace,) = result.traces
    assert trace.check.steps.recorded == 3
    assert trace.categories == {"cpu_op": 3, "user_annotation": 3}
    assert ["absent.json" in error for error in result.errors] == [True]
    done = cli("info", cpu, tmp_path / "absent.json", "--format", "json")
    assert (done.returncode, json.loads(done.stdout)) == (2, result.to_dict())
    assert result.to_dict()["schema"] == 1
    with pytest.raises(traceq.UnreadableError, match=r"absent\.json"):
        traceq.info(tmp_path / "absent.json")


def test_convert(cpu, tmp_path):
    out = tmp_path / "cut.json"
    result = traceq.convert(cpu, str(out), steps="1:2")
    assert (result.events, result.size_bytes, result.errors) == (4, out.stat().st_size, [])
    assert query(out, "SELECT step, dur FROM ml_step") == [(1, 200_000), (2, 300_000)]


def test_report(cpu, tmp_path):
    out = tmp_path / "page.html"
    result = traceq.report(cpu, out)
    assert (result.check.verdict, result.size_bytes) == ("complete", out.stat().st_size)
    assert "aten::mm" in out.read_text()
    with pytest.raises(traceq.TraceqError, match="one of the inputs"):
        traceq.report(cpu, cpu)


@pytest.mark.slow
def test_step_regex_reaches_convert_report_and_diff(cli, log, tmp_path):
    out, page = tmp_path / "steps.json", tmp_path / "page.html"
    assert cli("convert", log, "-o", out, "--step-regex", STEP_REGEX).returncode == 0
    assert query(out, "SELECT sum(dur) FROM slice WHERE name = 'step line'") == [(3 * 10**9,)]
    assert cli("report", log, "-o", page, "--step-regex", STEP_REGEX).returncode == 0
    assert "Step times" in page.read_text()
    done = cli("diff", log, log, "--step-regex", STEP_REGEX)
    assert (done.returncode, "is a log" in done.stdout) == (3, True)


def test_run_takes_several_queries(cli, gpu):
    names = ("kernels.top", "ops.top", "kernels.top")
    found = json.loads(cli("run", gpu, *names, "--format", "json").stdout)
    assert [(row["query"], row["name"], row["calls"]) for row in found] == [
        ("kernels.top", "gemm", 100),
        ("ops.top", "aten::mm", 100),
    ]
    assert "name one" in cli("run", gpu, *names, "--format", "csv").stderr


def test_require_data(cli, cpu, gpu):
    assert cli("run", cpu, "ops.top", "kernels.top").returncode == 0
    assert cli("run", cpu, "ops.top", "kernels.top", "--require-data").returncode == 1
    assert cli("run", gpu, "kernels.top", "--require-data").returncode == 0
    assert cli("run", gpu.parent, "kernels.top", "--require-data", "-j1").returncode == 1


def test_a_whole_pack_is_a_dict(cpu, gpu):
    with traceq.load(gpu) as trace:
        frames = trace.run("kernels", limit=1)
        assert rows(frames["kernels.top"], "name", "calls") == [("gemm", 100)]
        assert "kernels.per_step" in frames
        with pytest.raises(traceq.QueryError, match="nonsense"):
            trace.run("kernels", nonsense=1)
    with traceq.load(cpu) as trace, pytest.raises(traceq.MissingDataError):
        trace.run("comm")


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("conv", ["convert"]),
        ("run t.json ops.top kernels.to", ["kernels.top"]),
        ("run t.json --req", ["--require-data"]),
        ("packs --pack-dir mine mi", ["mine", "mine.one"]),
        ("packs --pack-dir absent mi", []),
    ],
)
def test_completion_in_bash(typed, offered, save, tmp_path):
    save("SELECT 1", "mine/one.sql")
    script = f"""
        eval "$(traceq --show-completion)"
        COMP_WORDS=(traceq {typed}) COMP_CWORD={len(typed.split())}
        _traceq_completion traceq
        echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (offered, "")
