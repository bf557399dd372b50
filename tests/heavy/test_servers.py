"""A real Dask cluster and a real S3 API, on loopback."""

import json
import os
import socket
import subprocess
import sys

import psutil
import pytest
from builders import FIXTURES
from test_engine import wait_until

JOB = FIXTURES / "job_slow_rank"


@pytest.fixture
def start():
    started = []

    def run(*command):
        started.append(subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("kill_one", [False, True])
def test_dask_gives_the_same_rows(cli, start, save, tmp_path, kill_one):
    for copy in range(6):
        for path in JOB.iterdir():
            save(path.read_bytes(), f"job/{copy}/{path.name}")
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    local_only = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    start("dask", "scheduler", "--port", port, *local_only)
    wait_until(lambda: is_listening(port))
    workers = [
        start("dask", "worker", address, "--nthreads", 1, "--no-nanny", *local_only)
        for _ in range(2)
    ]

    command = ["run", "job", "steps.breakdown", "--format", "json"]
    remote = subprocess.Popen(
        ["traceq", *command, "--scheduler", address],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
    )
    victim, engines = psutil.Process(workers[0].pid), set()
    wait_until(
        lambda: engines.update(child.pid for child in victim.children()) or len(engines) >= 3
    )
    if kill_one:
        assert remote.poll() is None
        victim.kill()
    found = json.loads(remote.communicate(timeout=300)[0])
    assert len(found) == 6 * 4 * 8
    assert found == json.loads(cli(*command, cwd=tmp_path).stdout)


def test_no_scheduler(cli):
    done = cli("check", JOB, "--scheduler", f"tcp://127.0.0.1:{free_port()}")
    assert (done.returncode, "no Dask scheduler answers" in done.stderr) == (2, True)


def test_a_job_in_a_bucket(cli, start, monkeypatch):
    import s3fs

    port = free_port()
    start(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port)
    wait_until(lambda: is_listening(port))
    settings = {"ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b", "EC2_METADATA_DISABLED": "true"}
    settings |= {"DEFAULT_REGION": "eu-west-1", "ENDPOINT_URL": f"http://127.0.0.1:{port}"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", f"127.0.0.1,{os.environ.get('no_proxy', '')}")
    store = s3fs.S3FileSystem()
    store.mkdir("traces", region_name="eu-west-1")
    for folder in (JOB, FIXTURES / "jax_capped"):
        for path in folder.iterdir():
            store.pipe(f"traces/{folder.name}/{path.name}", path.read_bytes())

    assert (
        cli(
            "check", "s3://traces/job_slow_rank", "--expect-ranks", 4, "--expect-steps", 8
        ).returncode
        == 0
    )
    stragglers = cli(
        "run", "s3://traces/job_slow_rank/rank*.gz", "ranks.stragglers", "--format", "json"
    )
    assert json.loads(stragglers.stdout)[0]["rank"] == 2
    assert (
        "host.xplane.pb beside it is whole"
        in cli("check", "s3://traces/jax_capped/perfetto_trace.json.gz").stdout
    )
    assert "no such file" in cli("check", "s3://traces/absent.json").stderr
