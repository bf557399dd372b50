"""An answer depends neither on the args loaded, nor on the cache, nor on who wrote the SQL."""

import json
import shutil
from contextlib import closing

import devices
import pytest
from builders import FIXTURES, ROOT, kineto, span

from traceq.base.table import Table
from traceq.query import catalog, session
from traceq.query.dataset import Dataset
from traceq.query.question import Question
from traceq.query.requirements import EVERYTHING, requirements_of
from traceq.query.session import LoadOptions

TRACES = {
    "PyTorch GPU": devices.pytorch_gpu(),
    "XLA GPU": devices.xla_gpu(),
    "TPU": devices.tpu(),
    "PyTorch CPU": (FIXTURES / "torch_detailed.json.gz").read_bytes(),
    "XLA CPU": (FIXTURES / "jax_recompile/host.xplane.pb").read_bytes(),
}
QUERIES = catalog.Packs().queries
# Of a job's query, only the part that reads a trace.
QUESTIONS = [
    Question(asked.sql, asked.name, asked.needs, built_in=True)
    for asked in (Question.of(query, {}) for query in QUERIES.values())
]
TYPES = {"DOUBLE": (int, float), "STRING": str, "ANY": (int, str)}


def answers(path, questions, cache=False, loaded=None):
    with closing(Dataset(path, LoadOptions(use_cache=cache))) as dataset:
        if loaded:
            dataset.open(loaded)
        return [a if isinstance(a, Table) else str(a) for a in dataset.ask(questions).answers]


@pytest.mark.slow
@pytest.mark.parametrize("content", TRACES.values(), ids=TRACES)
def test_with_its_own_args_with_all_and_from_the_cache(save, monkeypatch, content):
    path = save(content)
    expected = dict(zip(QUERIES, answers(path, QUESTIONS, loaded=EVERYTHING), strict=True))
    assert sum(isinstance(answer, Table) and bool(answer.rows) for answer in expected.values()) > 12
    alike = {}
    for question in QUESTIONS:
        alike.setdefault(question.requirements, []).append(question)
    for group in alike.values():
        assert answers(path, group) == [expected[question.name] for question in group]

    monkeypatch.setattr(session, "SLOW_LOAD_SECONDS", 0)
    answers(path, QUESTIONS[:1], cache=True)
    assert answers(path, QUESTIONS, cache=True) == list(expected.values())
    monkeypatch.setattr(session, "scan_trace", None)  # Now it must come from the image.
    assert answers(path, QUESTIONS, cache=True) == list(expected.values())


@pytest.mark.parametrize("content", TRACES.values(), ids=TRACES)
def test_the_models_columns_are_as_described(save, content):
    files = [file for file in catalog.model().values() if file.columns and file.only != "job"]
    tables = answers(save(content), [Question(f"SELECT * FROM {file.name}") for file in files])
    for file, table in zip(files, tables, strict=True):
        assert table.columns == list(file.columns)
        for name, declared in file.column_types.items():
            values = [value for value in table.column(name) if value is not None]
            assert all(isinstance(v, TYPES.get(declared, int)) for v in values), (file.name, name)


@pytest.mark.slow
def test_a_copied_pack_is_a_users_own(save, tmp_path):
    for rank in range(2):
        save(devices.pytorch_gpu(rank), f"job/{rank}.json")
    for pack in {name.partition(".")[0] for name in QUERIES}:
        shutil.copytree(ROOT / "queries" / pack, tmp_path / "mine" / f"my_{pack}")
    own = catalog.Packs([tmp_path / "mine"]).queries
    copies = [Question.of(own[f"my_{name}"], {}) for name in QUERIES]
    for path in (tmp_path / "job", save(devices.tpu(), "tpu.pb")):
        found = answers(path, [*(Question.of(query, {}) for query in QUERIES.values()), *copies])
        for name, built_in, copy in zip(QUERIES, found, found[len(QUERIES) :], strict=False):
            assert (
                copy == built_in if isinstance(built_in, Table) else not getattr(copy, "rows", 0)
            ), name


LEAN = [
    "SELECT id, ts, dur, name, category, depth, parent_id, track_id FROM slice",
    "SELECT utid, tid, name, upid FROM thread",
    "SELECT id, name, type FROM track",
    "SELECT trace_start(), trace_end(), count(*) * 2 FROM slice",
    "SELECT * FROM ml_step JOIN ml_window USING (step_id)",
    "SELECT id, name, op_name, launch_id FROM ml_kernel",
    "SELECT ml_arg( s.arg_set_id , 'Input Dims[0][1]' ) FROM slice AS s",
    "SELECT EXTRACT_ARG(arg_set_id,'args.bytes'), ml_arg(arg_set_id, 'hlo_op') FROM slice",
    "INCLUDE PERFETTO MODULE intervals.overlap; SELECT count(*) FROM slice",
]
FULL = [
    "SELECT * FROM slice",
    "SELECT k.* FROM ml_kernel AS k",
    "SELECT count(*) FROM args",
    "SELECT count(*) FROM 'args'",
    "SELECT count(*) FROM [flow]",
    "SELECT count(*) FROM slice, directly_connected_flow(slice.id)",
    "SELECT count(DISTINCT arg_set_id) FROM ml_op",
    "SELECT ml_arg(arg_set_id, 'by' || 'tes') FROM slice",
    "SELECT ml_arg(arg_set_id, name) FROM slice",
    "SELECT name, value FROM stats WHERE name GLOB 'flow*'",
    "INCLUDE PERFETTO MODULE slices.with_context; SELECT count(*) FROM thread_slice",
]


def test_which_sql_gets_a_full_load():
    assert [sql for sql in LEAN + FULL if requirements_of(sql, False).everything] == FULL


@pytest.mark.parametrize("name", ["PyTorch GPU", "XLA GPU", "PyTorch CPU"])
def test_a_lean_load_answers_as_a_full_one(save, name):
    path, questions = save(TRACES[name]), [Question(sql) for sql in LEAN + FULL]
    with closing(Dataset(path, LoadOptions(use_cache=False))) as dataset:
        dataset.ask([Question("CREATE TABLE mine AS SELECT id, name FROM slice")])
        growing = [dataset.ask([question]).answers[0] for question in questions]
        assert dataset.ask([Question("SELECT id, name FROM mine")]).answers == answers(
            path, [Question("SELECT id, name FROM slice")], loaded=EVERYTHING
        )
    assert growing == answers(path, questions, loaded=EVERYTHING)


def test_odd_events_and_args_survive_a_lean_load(save):
    marks = [{"ph": "i", "name": "mark", "pid": 1, "tid": 1, "ts": 2, "s": s} for s in "tgp"]
    values = [None, [1, [2]], {"k": {}}, 10**30, "a\nb", 'say "{}"', "ü\\", 1.5]
    spans = [span("op", 10 + n, 1, k=value, **{"a\\b": n}) for n, value in enumerate(values)]
    unfinished = {"ph": "B", "name": "open", "pid": 1, "tid": 2, "ts": 1, "args": {"k": 1}}
    path = save(json.dumps(kineto(span("all", 0, 99), marks, spans, unfinished), indent=1))
    for name in ("k", "k[1][0]", "a\\b"):
        asked = [
            Question(f"SELECT name, dur, depth, track_id, ml_arg(arg_set_id, '{name}') FROM slice")
        ]
        (lean,) = answers(path, asked)
        assert [lean] == answers(path, asked, loaded=EVERYTHING)
        assert len(lean.rows) == 13
