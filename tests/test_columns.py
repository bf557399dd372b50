"""The routines that work on whole columns, against the obvious way to do the same."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from traceq.base.coded import distinct_rows
from traceq.engine.client import Engine
from traceq.engine.inserts import NULL
from traceq.formats.hints import ABSENT
from traceq.formats.outline import NEVER
from traceq.loading import lanes
from traceq.work.nesting import NONE, Intervals, innermost, look_up, parents

SPANS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 20), st.integers(0, 12)), max_size=40)


def intervals(spans):
    thread, start, length = np.array(spans, np.int64).reshape(-1, 3).T
    return Intervals(thread, start, start + length)


def latest_around(holders, among, thread, start, length, slack=0):
    needed = max(start + length - slack, start + (length > 0))
    around = [
        (begin, -lasts, at)
        for at, (on, begin, lasts) in enumerate(holders)
        if at in among and on == thread and begin <= start and begin + lasts >= needed
    ]
    return max(around)[2] if around else NONE


@settings(deadline=None)
@given(SPANS, SPANS, st.integers(0, 2))
def test_innermost(holders, inner, slack):
    expected = [latest_around(holders, range(len(holders)), *span, slack) for span in inner]
    assert innermost(intervals(holders), intervals(inner), slack).tolist() == expected


@settings(deadline=None)
@given(SPANS, SPANS, st.integers(0, 2))
def test_innermost_among_many_times_as_many(holders, inner, slack):
    holders, inner = holders[:4], inner * 130
    expected = {span: latest_around(holders, range(4), *span, slack) for span in set(inner)}
    found = innermost(intervals(holders), intervals(inner), slack)
    assert found.tolist() == [expected[span] for span in inner]


@settings(deadline=None)
@given(*[st.lists(st.integers(-3, 9) | st.sampled_from([ABSENT, NEVER]), max_size=20)] * 2)
def test_look_up_finds_the_first(keys, wanted):
    found = look_up(np.array(keys, np.int64), np.array(wanted, np.int64))
    assert found.tolist() == [keys.index(each) if each in keys else NONE for each in wanted]


@settings(deadline=None)
@given(SPANS, SPANS)
def test_innermost_with_times_too_far_apart_for_one_sort_key(holders, inner):
    holders = [*holders, (2, -(1 << 61), 1), (2, 1 << 61, 1)]
    expected = [latest_around(holders, range(len(holders)), *span) for span in inner]
    assert innermost(intervals(holders), intervals(inner)).tolist() == expected


@settings(deadline=None)
@given(st.lists(st.tuples(*[st.sampled_from([-1, 0, 1, 1 << 30])] * 3), max_size=30))
def test_distinct_rows_are_numbered_in_order(rows):
    first, kind = distinct_rows(*np.array(rows, np.int64).reshape(-1, 3).T)
    distinct = sorted(set(rows))
    assert first.tolist() == [rows.index(row) for row in distinct]
    assert kind.tolist() == [distinct.index(row) for row in rows]


@settings(deadline=None)
@given(SPANS)
def test_parents(spans):
    order = intervals(spans).parents_first().tolist()
    expected = [
        latest_around(spans, order[: order.index(at)], thread, start, max(length, 1))
        for at, (thread, start, length) in enumerate(spans)
    ]
    assert parents(intervals(spans)).tolist() == expected


@settings(deadline=None)
@given(SPANS)
def test_the_shortcut_for_one_lane(spans):
    track, start, end = intervals(spans)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lanes, "DEEPEST", 3)
        quick = lanes.assign_lanes(track, start, end - start)
        patch.setattr(lanes, "_all_nest", lambda *_: False)
        assert quick.tolist() == lanes.assign_lanes(track, start, end - start).tolist()


def test_long_tables_arrive_as_they_are():
    columns = [
        [0, -5, 7, None],
        [None],
        [NULL, 0, None],
        [-(1 << 62) - 9, 1 << 62, (1 << 63) - 1],
        [1, 1.0, "1", b"1", None],
        [0.1, 0.0, -0.0, -2.5e300, float("inf")],
        ["it's", "{}", "[a]", "", "ü\n"],
        range(1 << 40, (1 << 40) + 999),
    ]
    rows = [tuple(column[n % len(column)] for column in columns) for n in range(1200)]
    with Engine() as engine:
        engine.load([b'{"traceEvents":[]}'])
        engine.query("CREATE TABLE t (a, b, c, d, e, f, g, h)")
        engine.insert("t", rows)
        assert repr(engine.query("SELECT * FROM t ORDER BY rowid").rows) == repr(rows)
