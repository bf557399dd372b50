"""Perfetto's TraceProcessorRpc protocol, for either engine."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from traceq.base.errors import BadInput, EngineError, QueryError
from traceq.base.limits import MIB
from traceq.base.protobuf import build_messages, text
from traceq.base.table import Cell, Table
from traceq.engine import framing
from traceq.engine.inserts import Rows, insert_statements
from traceq.engine.locate import native_engine
from traceq.engine.process import EngineProcess
from traceq.engine.sqltext import explain

SCHEMA = {
    "TraceProcessorRpc": """1 seq int64, 2 request int32, 5 fatal_error string,
        101 append_trace_data bytes, 103 query_args QueryArgs,
        201 append_result AppendTraceDataResult, 203 query_result QueryResult,
        210 status StatusResult, 212 finalize_data_result FinalizeDataResult""",
    "QueryArgs": "1 sql_query string",
    "AppendTraceDataResult": "2 error string",
    "FinalizeDataResult": "1 error string",
    "StatusResult": "2 human_readable_version string",
    "QueryResult": "1 column_names string[], 2 error string, 3 batch CellsBatch[]",
    "CellsBatch": """1 cells int32[], 2 varint_cells int64[], 3 float64_cells double[],
        4 blob_cells bytes[], 5 string_cells string, 6 is_last_batch bool""",
}
_Rpc = build_messages(SCHEMA).TraceProcessorRpc
_APPEND, _FINALIZE, _QUERY, _STATUS = 1, 2, 3, 10
_APPEND_BYTES = 8 * MIB
_APPENDS_IN_FLIGHT = 16


class Engine:
    """One trace processor, holding at most one trace."""

    def __init__(self, named: str | None = None, *, wide: bool = False) -> None:
        self.native = native_engine(named)
        self.wide = wide
        self._process = EngineProcess(self.native, wide)

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._process.close()

    @property
    def closed(self) -> bool:
        return not self._process.close.alive

    def version(self) -> str:
        self._send(_STATUS)
        return text(self._receive().status.human_readable_version)

    def load(self, chunks: Iterable[bytes]) -> None:
        unanswered = 0
        for chunk in chunks:
            for start in range(0, len(chunk), _APPEND_BYTES):
                self._send(_APPEND, append_trace_data=chunk[start : start + _APPEND_BYTES])
                unanswered += 1
                if unanswered == _APPENDS_IN_FLIGHT:
                    _raise_if_refused(self._receive().append_result.error)
                    unanswered -= 1
        self._send(_FINALIZE)
        for _ in range(unanswered):
            _raise_if_refused(self._receive().append_result.error)
        _raise_if_refused(self._receive().finalize_data_result.error)

    def query(self, sql: str) -> Table:
        parts = list(self.stream(sql))
        return Table(parts[0].columns, [row for part in parts for row in part.rows])

    def stream(self, sql: str) -> Iterator[Table]:
        """The last statement's rows, a batch at a time. Stopping early ends the engine."""
        for columns, batches in self._results(sql):
            yield Table(columns, _rows(batches, len(columns)))

    def integers(self, sql: str, columns: int) -> NDArray[np.int64]:
        """A query's columns, which must hold only integers. This is much faster than its rows."""
        parts = [batch.varint_cells[:] for _, batches in self._results(sql) for batch in batches]
        return np.fromiter(itertools.chain(*parts), np.int64).reshape(-1, columns).T

    def _results(self, sql: str) -> Iterator[tuple[list[str], Any]]:
        columns: list[str] = []
        error = ""
        finished = False
        try:
            self._send(_QUERY, query_args={"sql_query": sql.encode(errors="replace")})
            while not finished:
                result = self._receive().query_result
                columns = columns or [text(name) for name in result.column_names]
                error = error or text(result.error)
                finished = any(batch.is_last_batch for batch in result.batch) or (
                    bool(error) and not result.batch
                )
                if not error:
                    yield columns, result.batch
        finally:
            if not finished:  # The protocol has no way to cancel a query.
                self.close()
        if error:
            raise QueryError(explain(error, sql))

    def insert(self, table: str, rows: Rows) -> None:
        for statement in insert_statements(table, rows):
            self.query(statement)

    def save_image(self, path: Path, most_bytes: int) -> bool:
        return self._image_command(framing.SAVE_IMAGE, path, most_bytes)

    def restore_image(self, path: Path) -> bool:
        """If this fails, the engine is of no further use."""
        return self._image_command(framing.RESTORE_IMAGE, path)

    def _image_command(self, tag: int, *arguments: object) -> bool:
        self._process.send(tag, os.fsencode("\0".join(map(str, arguments))))
        return not self._process.receive(tag)

    def _send(self, method: int, **arguments: Any) -> None:
        # Sequence number 0 is always accepted, also by an engine restored from an image.
        request = _Rpc(seq=0, request=method, **arguments)
        self._process.send(framing.RPC, request.SerializeToString())

    def _receive(self) -> Any:
        try:
            reply = _Rpc.FromString(self._process.receive(framing.RPC))
        except DecodeError:
            self._process.fail()
        if reply.fatal_error:
            self.close()
            raise EngineError(f"The trace processor gave up: {text(reply.fatal_error)}")
        return reply


def _raise_if_refused(error: str | bytes) -> None:
    if error:
        raise BadInput(f"Perfetto refused it ({text(error).strip()}). Copy or record it again.")


def _rows(batches: Iterable[Any], width: int) -> list[tuple[Any, ...]]:
    cells: list[Cell] = []
    for batch in batches:
        by_type: dict[int, Iterator[Cell]] = {
            1: itertools.repeat(None),
            2: iter(batch.varint_cells[:]),
            3: iter(batch.float64_cells[:]),
            4: iter(text(batch.string_cells).split("\0")),
            5: iter(batch.blob_cells),
        }
        cells += map(next, map(by_type.__getitem__, batch.cells[:]))
    return list(zip(*[iter(cells)] * width, strict=True))
