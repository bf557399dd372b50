"""One trace in one engine, with the model built as queries come to need it."""

import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from traceq import catalog, progress
from traceq.engine import sqltext
from traceq.engine.client import Engine
from traceq.engine.process import EngineOutOfMemory
from traceq.errors import EngineError, MissingDataError, QueryError
from traceq.formats.events import ArgNames
from traceq.formats.reader import ReadOptions
from traceq.integrity.examine import Assessment, examine
from traceq.integrity.verdict import Expectations, judge
from traceq.loading import cache
from traceq.loading.load import Loaded, load
from traceq.sources.captures import Input
from traceq.table import Cell, Table

# A load that is quicker than this is not worth the disk.
SLOW_LOAD_SECONDS = 2.0
_CHANGES_STATE = frozenset({"create", "drop", "insert", "update", "delete", "include", "alter"})


@dataclass(frozen=True)
class LoadOptions:
    read: ReadOptions = field(default_factory=ReadOptions)
    use_cache: bool = True
    comm_patterns: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        step_name: str | None,
        comm_patterns: Iterable[str],
        engine: str | None,
        cache: bool,
        step_regex: str | None = None,
    ) -> "LoadOptions":
        patterns = (comm_patterns,) if isinstance(comm_patterns, str) else tuple(comm_patterns)
        return cls(ReadOptions(step_name, engine, step_regex), cache, patterns)


class Session:
    """`wanted` limits the args that are loaded; only built-in SQL may set it."""

    def __init__(self, item: Input, options: LoadOptions, wanted: ArgNames = None) -> None:
        self._item, self._options, self._wanted = item, options, wanted
        # Replayed when the engine has to be started again, after Ctrl-C.
        self._history: list[str] = []
        self._start()

    @property
    def assessment(self) -> Assessment:
        return self._loaded.assessment

    def close(self) -> None:
        self._engine.close()

    def query(self, sql: str) -> Table:
        if self._engine.closed:
            self._start()
            for earlier in self._history:
                self._run(earlier)
        table = self._run(sql)
        if not _CHANGES_STATE.isdisjoint(sqltext.words(sql)):
            self._history.append(sql)
        return table

    def require(self, name: str, needs: list[str]) -> None:
        """Raise if the trace lacks one of the things that a query's `@needs` line names."""
        for need in needs:
            if f"_needs_{need}" not in catalog.model():
                raise QueryError(
                    f"{name}: `@needs {need}` is unknown. docs/sql.md lists the needs."
                )
            if lack := self.query(f"SELECT advice FROM _needs_{need}").rows:
                raise MissingDataError(f"{name}: {lack[0][0]}")

    def _start(self) -> None:
        self._built: set[str] = set()
        with ExitStack() as on_failure:
            engine = on_failure.enter_context(Engine(self._options.read.engine))
            self._engine, self._loaded = self._restore_or_load(engine)
            on_failure.pop_all()

    def _restore_or_load(self, engine: Engine) -> tuple[Engine, Loaded]:
        read, wanted = self._options.read, self._wanted
        slot = (
            None if engine.native or not self._options.use_cache else cache.Slot(self._item, read)
        )
        if slot and (entry := slot.entry()) and entry.serves(wanted):
            if entry.wide:
                engine.close()
                engine = Engine("embedded", wide=True)
            with progress.task(f"Restoring {self._item.source.name}"):
                if slot.restore(entry, engine):
                    return engine, entry.loaded
            engine.close()
            engine = Engine("embedded")
        if slot and wanted is not None:
            wanted = catalog.args_worth_caching(wanted)
        began = time.monotonic()
        examined = examine(self._item, read)
        # The first start on a machine compiles the engine, which is no reason to keep an image.
        paused = time.monotonic()
        engine.version()
        began += time.monotonic() - paused
        engine, loaded = load(examined, engine, wanted)
        if slot and time.monotonic() - began >= SLOW_LOAD_SECONDS:
            with progress.task("Saving to the cache"):
                slot.save(engine, wanted, loaded)
        return engine, loaded

    def _run(self, sql: str) -> Table:
        try:
            with progress.task("Running the query"):
                for file in catalog.model_files_for(sql):
                    if file.name not in self._built:
                        self._engine.query(file.sql)
                        self._engine.insert(file.name, self._rows_of(file.name))
                        self._built.add(file.name)
                return self._engine.query(sql)
        except KeyboardInterrupt:
            self.close()  # It may have stopped half way through building a table.
            raise
        except EngineOutOfMemory as error:
            raise EngineError(
                f"{self._item.source.path}: {error} Narrow the query, or cut the trace down with "
                "`traceq convert --steps FIRST:LAST`."
            ) from error

    def _rows_of(self, table: str) -> Iterable[Sequence[Cell]]:
        """The rows of the tables that come from the reader and the rules, not from SQL."""
        trace = self.assessment
        match table:
            case "ml_trace":
                verdict = judge(trace, Expectations()).verdict
                who = (trace.path, trace.format, trace.producer, trace.rank, trace.world_size)
                where = (trace.host, ", ".join(trace.devices) or None, trace.group_count)
                return [(*who, verdict, trace.origin_ns, trace.shift_ns, *where)]
            case "ml_finding":
                findings = judge(trace, Expectations()).findings
                return [(f.code, f.severity, f.message, f.remedy) for f in findings]
            case "ml_step":
                return [(*step, position) for position, step in enumerate(trace.steps)]
            case "ml_track":
                return self._loaded.tracks
            case "ml_comm_pattern":
                return [(pattern,) for pattern in self._options.comm_patterns]
        return []
