"""As a user installs it: outside the checkout, from a wheel and from Git."""

import subprocess
import sys

import pytest
from builders import FIXTURES, ROOT


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_check_and_sql_work(tmp_path, origin):
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)  # By way of the sdist.
        # Many training environments pin this version of protobuf.
        requirements = [*tmp_path.glob("*.whl"), "protobuf==5.*"]
    else:
        requirements = [f"git+{ROOT.as_uri()}"]
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", *requirements)
    traceq, trace = tmp_path / "venv/bin/traceq", FIXTURES / "jax_whole/host.xplane.pb"
    assert "complete" in run(traceq, "check", trace, "--expect-steps", 20, cwd=tmp_path)
    run(traceq, "convert", trace, "-o", "out.pftrace", cwd=tmp_path)
    for path in (trace, "out.pftrace"):
        assert (
            run(
                traceq,
                "sql",
                path,
                "SELECT count(*) n FROM ml_step",
                "--format",
                "csv",
                cwd=tmp_path,
            )
            == "n\n20\n"
        )
    assert "viztracer" not in run(tmp_path / "venv/bin/pip", "list")
