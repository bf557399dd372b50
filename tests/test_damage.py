"""Cut files are salvaged, and invalid JSON in whole ones is mended."""

import gzip
import json
import random

import pytest
from builders import FIXTURES, codes, cpu_steps, kineto, only, plain, query, span, xspace

from traceq.formats.chrome.json_events import RunDecoder
from traceq.formats.chrome.json_stream import Chunk, EventStream

# As Kineto lays an event out.
EVENT = b"""{
    "ph": "X", "cat": "cpu_op", "name": %b, "pid": 1, "tid": 1,
    "ts": %d, "dur": 1
    ,
    "args": {
      "k": %b, "after": 7
    }
  }"""


def odd_trace(name=b'"op"', value=b"1", header=b"1"):
    events = [EVENT % (b'"first"', 0, b"1"), EVENT % (name, 2, value), EVENT % (b'"last"', 4, b"1")]
    return b'{"schemaVersion": 1, "note": %b,\n"traceEvents": [\n%b\n],"traceName": "t" }' % (
        header,
        b",\n  ".join(events),
    )


ODD = [
    ({"name": b'"say "hi""'}, 'say "hi"', 1),
    ({"name": b'"{"a": "b", "c": "d"}"'}, '{"a": "b", "c": "d"}', 1),
    ({"name": b'"one " quote"'}, 'one " quote', 1),
    ({"name": b'"C:\\new\\data"'}, "C:\\new\\data", 1),
    ({"name": b'"bad \xe2\x82"'}, "bad \ufffd", 1),
    ({"value": b"inf"}, "op", "inf"),
    ({"value": b"-Infinity"}, "op", "-Infinity"),
    ({"value": b"NaN"}, "op", "NaN"),
    ({"value": b'"a\tb"'}, "op", "a\tb"),
    ({"value": b'"x \xff"'}, "op", "x \ufffd"),
    ({"value": b'"a "b" c"'}, "op", 'a "b" c'),
    ({"value": b'"\\ud83d alone"'}, "op", "? alone"),
    ({"header": b"{'a': 1}"}, "op", 1),
    ({"header": b'"it/"s"'}, "op", 1),
]


@pytest.mark.parametrize(("fault", "name", "value"), ODD)
def test_invalid_json_is_mended_with_nothing_lost(save, fault, name, value):
    path = save(odd_trace(**fault))
    trace = only(path)
    assert (trace.verdict, trace.slices, codes(trace)[0]) == ("complete", 3, "json-repaired")
    sql = (
        "SELECT name, ml_arg(arg_set_id, 'k'), ml_arg(arg_set_id, 'after') "
        "FROM slice WHERE ts = 2000"
    )
    assert query(path, sql) == [(name, value, 7)]


def test_what_pytorch_really_writes_for_a_quote():
    path = FIXTURES / "torch_quoted_name.json.gz"
    assert only(path).findings[0].evidence == {"repairs": {"stray quote": 2}}
    assert query(path, """SELECT count(*) FROM slice WHERE name = 'say "hi"'""") == [(2,)]


def read_in_chunks(data, sizes):
    chunks, position = [], 0
    while position < len(data):
        chunks.append(data[position : position + (size := sizes())])
        position += size
    damage = []
    stream = EventStream(map(Chunk, chunks), RunDecoder(), damage)
    events = [(e.name, t) for run in stream for e, t in zip(run.events, run.start, strict=True)]
    return events, stream.header, +stream.repairs, damage


TRICKY = json.dumps(
    kineto([span('}, {"ph": "X"', n, 1, nested=[{"a": n}, {"ph": "]"}]) for n in range(300)])
    | {"after": [{"a": 1}, {"b": 2}]}
).encode()


@pytest.mark.parametrize(
    "data",
    [
        TRICKY,
        TRICKY[:-3000],
        plain("torch_quoted_name.json.gz"),
        *(odd_trace(**f) for f, *_ in ODD),
    ],
    ids=lambda data: str(len(data)),
)
def test_the_result_does_not_depend_on_where_chunks_split(data):
    whole = read_in_chunks(data, lambda: len(data))
    assert whole[0]
    dice = random.Random(0)
    for most in (3, 100, 5000, 20000):
        assert read_in_chunks(data, lambda most=most: dice.randint(1, most)) == whole


SMALL = json.dumps(kineto(cpu_steps([10] * 3)) | {"traceName": "t"}, indent=1).encode()
BARE = json.dumps(cpu_steps([10] * 3)).encode()
XSPACE = xspace(
    {"/host:CPU": {"python": [("train", 10 * n, 9, {"step_num": n}) for n in range(4)]}}
)


@pytest.mark.parametrize(
    "data", [SMALL, BARE, gzip.compress(SMALL), XSPACE], ids=["json", "bare", "gzip", "xspace"]
)
def test_a_trace_cut_at_any_byte_is_never_complete(save, data):
    salvaged = []
    for length in range(len(data)):
        trace = only(save(data[:length]))
        assert trace.verdict in ("truncated", "unreadable"), length
        salvaged.append(trace.slices)
    assert salvaged == sorted(salvaged)
    assert salvaged[-1] == only(save(data)).slices


def test_a_real_xspace_cut_anywhere_is_whole_only_between_planes(save):
    data = (FIXTURES / "jax_whole/host.xplane.pb").read_bytes()
    for length in random.Random(0).sample(range(1, len(data)), 60):
        trace = only(save(data[:length], "host.xplane.pb"), expect_steps=20)
        assert trace.verdict != "complete" or trace.slices == only(save(data)).slices


def test_sql_has_everything_before_the_cut(save):
    data = plain("torch_base.json.gz")
    path = save(gzip.compress(data)[:30000])
    trace = only(path)
    assert codes(trace) == ["file-cut"]
    assert 0 < trace.steps.recorded < 30
    assert query(path, "SELECT count(*), verdict FROM slice, ml_trace") == [
        (trace.slices, "truncated")
    ]


def test_a_hole_in_the_middle_is_a_loss_not_a_repair(save):
    data = bytearray(plain("torch_base.json.gz"))
    data[50000:54096] = bytes(4096)
    trace = only(save(bytes(data)))
    assert (trace.verdict, trace.steps.recorded) == ("truncated", 0)
    assert 0 < only(FIXTURES / "torch_base.json.gz").slices - trace.slices < 30


def test_a_splice_is_not_mended(save):
    data = odd_trace()
    assert (
        only(save(data[: data.index(b"irst")] + data[data.index(b'\n    "ts": 2') :])).verdict
        == "truncated"
    )


def test_a_wrong_checksum_is_not_complete(save):
    data = bytearray(gzip.compress(SMALL))
    data[-6] ^= 1
    assert only(save(bytes(data))).verdict == "truncated"


def test_two_traces_in_one_file_are_not_complete(save):
    assert only(save(SMALL + SMALL)).verdict == "truncated"


@pytest.mark.parametrize("content", [b"", gzip.compress(b""), b'{"traceEvents": []}'])
def test_nothing_at_all(save, content):
    assert codes(only(save(content))) == ["file-empty"]


def test_an_event_without_a_time_is_reported(save):
    trace = only(save(kineto(cpu_steps([10]), {"ph": "X", "name": "when?", "pid": 1, "dur": 1})))
    assert (trace.slices, codes(trace)) == (2, ["events-skipped"])


@pytest.mark.parametrize("line", [b"// saved\n", b"[W703 10:00:00.1 a.cpp:1] INFO\r\n\r\n"])
@pytest.mark.parametrize("data", [SMALL, BARE], ids=["object", "array"])
def test_json_after_a_stray_line_is_a_trace(save, line, data):
    trace = only(save(line + data))
    assert (trace.format, trace.slices) == ("chrome-json", only(save(data, "clean.json")).slices)
    assert trace.findings[0].evidence == {"repairs": {"text before the start": 1}}


@pytest.mark.parametrize(
    ("last", "name"),
    [
        (rb'"pkg\cuda.py"', r"app\train\net.py(7): f"),
        (rb'"pkg\\cuda.py"', "app\train\net.py(7): f"),
    ],
)
def test_a_path_keeps_its_letters_only_in_a_file_that_is_not_escaped(save, last, name):
    data = odd_trace(name=rb'"app\train\net.py(7): f"', value=rb'"two\nlines"')
    sql = "SELECT name, ml_arg(arg_set_id, 'k') FROM slice WHERE ts = 2000"
    assert query(save(data.replace(b'"last"', last)), sql) == [(name, "two\nlines")]
