"""Remote storage, against a loopback server and file systems in memory."""

import functools
import http.server
import io
import json
import subprocess
import sys
import tarfile
import threading
import zipfile

import fsspec
import pytest
from builders import cpu_steps, kineto, only, query
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.utils import infer_storage_options

import traceq


def trace(steps, **header):
    return json.dumps(kineto(cpu_steps([100] * steps), **header)).encode()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


class Hosted(MemoryFileSystem):
    """Like ftp, it needs a login, lists paths without their host, and remembers listings."""

    protocol = "hosted"

    def __init__(self, host=None, password=None, **_):
        if (host, password) != ("box", "secret"):
            raise RuntimeError(f"no login for hosted://me:{password}@{host}")
        super().__init__()
        self.listings = {}

    @classmethod
    def _strip_protocol(cls, path):
        return infer_storage_options(path)["path"].rstrip("/")

    @staticmethod
    def _get_kwargs_from_urls(url):
        options = infer_storage_options(url)
        return {key: options[key] for key in ("host", "password") if key in options}

    def find(self, path, *arguments, **options):
        return self.listings.setdefault(path, super().find(path, *arguments, **options))

    def invalidate_cache(self, path=None):
        self.listings.clear()


@pytest.fixture
def memory():
    fsspec.register_implementation("hosted", Hosted, clobber=True)
    system = fsspec.filesystem("memory")
    system.pipe({"/far/rank0.json": trace(3), "/far/rank1.json": trace(3)})
    yield system
    system.rm("/far", recursive=True)


@pytest.mark.parametrize("path", ["far", "far/*.json"])
def test_a_listing_keeps_the_login_and_hides_the_password(memory, path):
    url = f"hosted://me:secret@box:21/{path}"
    result = traceq.check(url, jobs=1)
    assert [(t.path, t.steps.recorded) for t in result.traces] == [
        (f"hosted://me:***@box:21/far/rank{rank}.json", 3) for rank in (0, 1)
    ]
    assert "secret" not in repr(traceq.diff(url, url, jobs=1)) + repr(result)


@pytest.mark.parametrize("password", ["wrong", "wr/ong", "wr@ong"])
def test_a_refused_login_does_not_show_the_password(memory, password):
    result = traceq.check(f"hosted://me:{password}@box/far")
    assert result.verdict == "unreadable"
    assert "me:***@box" in str(result)
    assert "ong" not in str(result)


def test_listings_are_fresh(memory):
    url = "hosted://me:secret@box/far"
    assert len(traceq.check(url, jobs=1).traces) == 2
    memory.pipe({"/far/rank1.json": trace(5), "/far/rank2.json": trace(4)})
    assert [t.steps.recorded for t in traceq.check(url, jobs=1).traces] == [3, 5, 4]


@pytest.mark.parametrize(
    ("url", "ranks"),
    [
        ("simplecache::memory:///far/rank1.json", [1]),
        ("simplecache::memory:///far", [0, 1]),
        ("zip://job/rank4.json::memory:///far/a.zip", [4]),
        ("zip://job/*.json::memory:///far/a.zip", [4, 5]),
        ("zip://job::hosted://me:secret@box/far/a.zip", [4, 5]),
        ("zip://::memory:///far/a.zip", [4, 5]),
    ],
)
def test_chained_urls(memory, url, ranks):
    memory.pipe("/far/a.zip", zipped({"job/rank4.json": trace(3), "job/rank5.json": trace(3)}))
    result = traceq.check(url, jobs=1)
    assert [(t.rank, t.steps.recorded) for t in result.traces] == [(rank, 3) for rank in ranks]
    assert "secret" not in str(result)


REQUESTS = []


@pytest.fixture(params=["with a length", "without"])
def server(request, tmp_path):
    """Python's own, which ignores Range."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_header(self, keyword, value):
            if keyword != "Content-Length" or request.param == "with a length":
                super().send_header(keyword, value)

        def log_message(self, *_):
            REQUESTS.append(self.command)

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_an_archive_on_the_web_is_not_fetched_for_each_member(server, save):
    for steps in (3, 4):
        save(zipped({f"rank{rank}.json": trace(steps) for rank in range(20)}), "job.zip")
        REQUESTS.clear()
        found = traceq.check(f"{server}/job.zip", jobs=1).traces
        assert [each.steps.recorded for each in found] == [steps] * 20
        assert REQUESTS.count("GET") < 20


@pytest.mark.slow
def test_http_without_ranges(server, save, tmp_path):
    large = trace(7, padding="x" * (11 << 20))
    save(large)
    save(zipped({"a": bytes(11 << 20), "trace.json": large}), "a.zip")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(save(bytes(11 << 20), "a"), "a")
        archive.add(tmp_path / "trace.json", "trace.json")
    for name in ("trace.json", "a.zip", "a.tar"):
        found = only(f"{server}/{name}")
        assert (found.verdict, found.steps.recorded) == ("complete", 7)
    assert query(f"{server}/trace.json", "SELECT count(*) FROM ml_step") == [(7,)]


# Modules that something still holds, as a framework may, are emptied one by one at the exit.
HOLDS_MODULES = """
import sys, traceq, traceq.sources.spool, fsspec.implementations.http
sys.held = traceq.sources.spool, fsspec.implementations.http
print(traceq.check(sys.argv[1]).verdict)
"""


def test_a_half_read_tar_is_closed_before_python_unloads_its_driver(server, save, tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(save(bytes(2 << 20), "a"), "a")
        archive.add(save(trace(3)), "trace.json")
    command = [sys.executable, "-c", HOLDS_MODULES, f"{server}/a.tar"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("complete\n", "")
