"""Rows as INSERT statements, which is the only way to get a table into the engine.

The engine's time goes on parsing each value. So the rows of a long table are packed into a few
integers each, and a SELECT takes them apart again. A column of integers is stored as its distance
from its least value, and any other column as a number in a list of its distinct values.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from traceq.base.table import Cell
from traceq.engine.sqltext import identifier, literal

_ROWS_PER_STATEMENT = 500
_ROWS_PER_BLOCK = 50_000
_WORD_BITS = 63
_VALUES = "_inserted_value"


class _Codes(NamedTuple):
    codes: NDArray[np.int64]
    # SQL for the value, with `{}` in place of its code.
    decoding: str


def insert_statements(table: str, rows: Iterable[Sequence[Cell]]) -> Iterator[str]:
    rows = iter(rows)
    while block := list(itertools.islice(rows, _ROWS_PER_BLOCK)):
        yield from (_packed if len(block) > _ROWS_PER_STATEMENT else _plain)(table, block)


def _plain(table: str, rows: Iterable[Sequence[Cell]]) -> Iterator[str]:
    values = (f"({','.join(map(literal, row))})" for row in rows)
    while some := ",".join(itertools.islice(values, _ROWS_PER_STATEMENT)):
        yield f"INSERT INTO {identifier(table)} VALUES {some}"


def _packed(table: str, rows: list[Sequence[Cell]]) -> Iterator[str]:
    values: list[Cell] = []
    words: list[NDArray[np.int64]] = []
    selected, used = [], _WORD_BITS
    for column in zip(*rows, strict=True):
        codes, decoding = _as_offsets(column) or _as_listed(column, values)
        bits = max(int(codes.max()).bit_length(), 1)
        if used + bits > _WORD_BITS:
            words.append(np.zeros_like(codes))
            used = 0
        words[-1] |= codes << used
        selected.append(decoding.format(f"(column{len(words)} >> {used} & {(1 << bits) - 1})"))
        used += bits

    yield f"CREATE TABLE {_VALUES} (id INTEGER PRIMARY KEY, value)"
    yield from _plain(_VALUES, enumerate(values))
    packed = msgspec.json.encode(np.stack(words, axis=1).tolist())[1:-1]
    tuples = packed.translate(bytes.maketrans(b"[]", b"()")).decode()
    yield f"INSERT INTO {identifier(table)} SELECT {', '.join(selected)} FROM (VALUES {tuples})"
    yield f"DROP TABLE {_VALUES}"


def _as_offsets(column: tuple[Cell, ...]) -> _Codes | None:
    """None if the column holds anything but integers that lie near enough."""
    types = set(map(type, column))
    if not types <= {int, bool, type(None)}:
        return None
    has_nulls = type(None) in types
    numbers: Any = [cell for cell in column if cell is not None] if has_nulls else column
    least, most = int(min(numbers, default=0)), int(max(numbers, default=0))
    if max(-least, most) >= 1 << (_WORD_BITS - 2):
        return None
    offsets = np.fromiter(numbers, np.int64, len(numbers)) - least
    if not has_nulls:
        return _Codes(offsets, f"{least} + {{}}")
    codes = np.zeros(len(column), np.int64)
    codes[[cell is not None for cell in column]] = offsets + 1
    return _Codes(codes, f"{least - 1} + nullif({{}}, 0)")


def _as_listed(column: tuple[Cell, ...], values: list[Cell]) -> _Codes:
    """Adds the column's distinct values to `values`."""
    # To a dictionary, 1 and 1.0 are the same. To SQL they are not.
    keys = list(zip(map(type, column), column, strict=True))
    numbers = dict(zip(dict.fromkeys(keys), itertools.count()))
    decoding = f"(SELECT value FROM {_VALUES} WHERE id = {len(values)} + {{}})"
    values += [value for _, value in numbers]
    return _Codes(np.fromiter(map(numbers.__getitem__, keys), np.int64), decoding)
