import resource
import signal
import subprocess
import sys
import time
from importlib.resources import files

import psutil
import pytest
from builders import FIXTURES, query
from google.protobuf import descriptor_pb2

import traceq
from traceq.engine import client
from traceq.engine.client import Engine
from traceq.engine.process import EngineOutOfMemory
from traceq.formats.pftrace import pftrace_schema
from traceq.loading import load

TRACE = FIXTURES / "torch_base.json.gz"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


@pytest.fixture
def program(save):
    def write(body):
        path = save(f"#!/bin/sh\n{body}\n", "engine")
        path.chmod(0o755)
        return str(path)

    return write


@pytest.fixture
def native(program):
    """The embedded engine, run the way a native one is."""
    return program(f'exec "{sys.executable}" -m traceq.engine.embedded "$@"')


def test_the_native_path(cli, native):
    assert query(TRACE, "SELECT count(*) FROM ml_step", engine=native) == [(30,)]
    assert cli("engine", "--engine", native).stdout.startswith(f"native, {native}: Perfetto v")
    assert cli("engine", "--engine", "embedded").stdout.startswith("embedded")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("echo boom >&2; exit 3", "stopped unexpectedly (boom)"),
        ("echo hello; sleep 30", "does not speak"),
    ],
)
def test_an_engine_that_fails_is_explained(cli, program, body, message):
    done = cli("sql", TRACE, "SELECT 1", "--engine", program(body))
    assert (done.returncode, message in done.stderr) == (2, True)


def test_a_long_query():
    assert len(query(TRACE, " UNION ALL ".join(["SELECT 1"] * 450))) == 450


def test_sql_cannot_reach_files(tmp_path):
    with pytest.raises(traceq.QueryError):
        query(TRACE, f"ATTACH '{tmp_path}/x.db' AS x; CREATE TABLE x.t (a)", engine="embedded")
    assert not list(tmp_path.iterdir())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def busy(*arguments):
    """A command in the middle of an endless query, and the processes below it."""
    command = [sys.executable, "-m", "traceq", "sql", *map(str, arguments)]
    parent = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    below = psutil.Process(parent.pid).children
    wait_until(lambda: any(child.cpu_times().user > 1.5 for child in below(recursive=True)))
    return parent, below(recursive=True)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["embedded", "native", "job"])
def test_no_child_outlives_a_killed_parent(native, kind):
    path = FIXTURES / "job_slow_rank" if kind == "job" else TRACE
    parent, children = busy(
        path, ENDLESS, "-j", 2, "--engine", native if kind == "native" else "embedded"
    )
    parent.kill()
    parent.wait()
    wait_until(lambda: all(map(is_gone, children)))


@pytest.mark.slow
@pytest.mark.parametrize("path", [TRACE, FIXTURES / "job_slow_rank"], ids=["trace", "job"])
def test_ctrl_c_ends_quietly(path):
    parent, children = busy(path, ENDLESS, "-j", 2)
    parent.send_signal(signal.SIGINT)
    assert (parent.communicate()[1].strip(), parent.returncode) == ("", 130)
    wait_until(lambda: all(map(is_gone, children)))


def test_a_killed_engine_gives_a_clear_error():
    parent, children = busy(TRACE, ENDLESS)
    children[-1].kill()
    assert "memory runs out" in parent.communicate()[1]
    assert parent.returncode == 2


@pytest.mark.slow
def test_it_starts_in_4_gb_of_address_space(cli):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))

    assert (
        cli(
            "sql", TRACE, "SELECT count(*) n FROM ml_step", "--format", "csv", preexec_fn=limit
        ).stdout
        == "n\n30\n"
    )


@pytest.mark.slow
@pytest.mark.parametrize("foreseen", [True, False])
def test_a_trace_too_large_moves_to_the_64_bit_engine(monkeypatch, foreseen):
    widths, real_load = [], Engine.load

    def load_or_run_out(engine, chunks):
        widths.append(engine.wide)
        if not engine.wide:
            raise EngineOutOfMemory("It ran out of memory.")
        real_load(engine, chunks)

    monkeypatch.setattr(Engine, "load", load_or_run_out)
    if foreseen:
        monkeypatch.setattr(load, "_NARROW_EVENTS", 10)
    assert query(TRACE, "SELECT count(*) FROM ml_step", engine="embedded", cache=False) == [(30,)]
    assert widths == ([True] if foreseen else [False, True])


def assert_matches(schema, numbers, renamed=()):
    for message, declarations in schema.items():
        for number, name, _ in map(str.split, declarations.split(",")):
            assert numbers(message)[name] == int(number), (message, name)


def test_our_rpc_messages_are_perfettos():
    data = (files("perfetto") / "trace_processor/trace_processor.descriptor").read_bytes()
    found = [
        m
        for file in descriptor_pb2.FileDescriptorSet.FromString(data).file
        for m in file.message_type
    ]
    theirs = {m.name: m for m in (*found, *(nested for m in found for nested in m.nested_type))}
    assert_matches(client.SCHEMA, lambda name: {f.name: f.number for f in theirs[name].field})


def test_our_trace_messages_are_perfettos():
    pytest.importorskip("google.protobuf", "6.31", "Perfetto's generated code needs it")
    from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as theirs

    assert_matches(
        pftrace_schema.SCHEMA,
        lambda name: {f.name: f.number for f in getattr(theirs, name).DESCRIPTOR.fields},
    )
