import re

import pytest
from builders import FIXTURES, cpu_steps, kernel, kineto

HOSTILE = "</script></text></svg><img src=x onerror=alert(1)> $\\frac{$"


@pytest.fixture
def report(cli, tmp_path):
    def make(path):
        assert cli("report", path, "-o", tmp_path / "report.html").returncode == 0
        return (tmp_path / "report.html").read_text()

    return make


def first_advice(page):
    return re.search(r'id="advice".*?<strong>(.*?)</strong>', page, re.DOTALL)[1]


@pytest.mark.parametrize(
    ("fixture", "advice"),
    [
        ("torch_slow_input.json.gz", "input pipeline"),
        ("job_slow_rank", "rank 2"),
        ("jax_recompile", "compiled again"),
    ],
)
def test_the_first_advice(report, fixture, advice):
    assert advice in first_advice(report(FIXTURES / fixture))


@pytest.mark.parametrize(
    ("sample", "advice"),
    [("torch_slow_dataloader.json.gz", "input pipeline"), ("torch_ddp_slow_rank", "rank 1")],
)
def test_the_first_advice_on_samples(report, samples, sample, advice):
    assert advice in first_advice(report(samples / "recorded" / sample))


def test_sections_without_data_are_left_out(report):
    page = report(FIXTURES / "jax_capped/perfetto_trace.json.gz")
    assert page.index("TRUNCATED") < page.index("<svg")
    assert "<h2>" not in page


def hostile_trace():
    return kineto(
        cpu_steps([10, 10], op=HOSTILE),
        kernel(HOSTILE, 3, 4, launched=2),
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": HOSTILE}},
    )


def test_names_stay_text(report, save):
    page = report(save(hostile_trace()))
    assert "&lt;/script&gt;" in page
    assert not re.search("<img|<script|</script|https?://", page)
