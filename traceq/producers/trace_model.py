"""The interface of a producer. Each part of the model is built when it is first used."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from traceq.analysis import device_time, rates
from traceq.analysis.details import detailed
from traceq.analysis.lending import Lent
from traceq.analysis.path import Segments
from traceq.base.coded import Coded
from traceq.base.table import Cell
from traceq.costs.peaks import Peaks, peaks_of
from traceq.formats import categories
from traceq.formats.events import Column
from traceq.integrity.scan import ScannedTrace
from traceq.model.code import Calls, GraphTime, Place, Recording, Units
from traceq.model.collectives import Collective, Parts, parts_of
from traceq.model.dependencies.build import Built, build_graph, pieces_of
from traceq.model.host import Host
from traceq.model.job import Job, join
from traceq.model.labels import LONG_NS
from traceq.model.memory import Usage
from traceq.model.rank import Rank
from traceq.model.spans import Spans
from traceq.model.steps import Steps
from traceq.model.traits import Traits
from traceq.model.work import COMMUNICATES, POOL, TRANSFERS, Work
from traceq.producers.events import Events
from traceq.producers.host import Compiles, find_stalls, lines_at
from traceq.producers.work import read_steps, read_work
from traceq.vocabulary import collectives
from traceq.vocabulary.accelerators import matcher
from traceq.vocabulary.hardware import Hardware
from traceq.work.nesting import NONE


class Hlo(NamedTuple):
    module: str | None
    program_id: str | None
    op: str
    scope: str | None
    text: str | None


@cache
def _collective_matcher(patterns: tuple[str, ...]) -> Callable[[str], object]:
    return matcher(map(str.lower, (*collectives.KERNELS, *patterns)))


class TraceModel(ABC):
    # The args that it reads.
    ARGS: ClassVar[frozenset[str]]

    def __init__(
        self,
        scanned: ScannedTrace,
        comm_patterns: tuple[str, ...] = (),
        recordings: Sequence[Recording] = (),
    ) -> None:
        self._recordings = recordings
        self.scanned, self.summary = scanned, scanned.summary
        self.events = Events(scanned, self.ARGS)
        self._is_collective = _collective_matcher(comm_patterns)
        self._peaks: dict[int, Peaks] = {NONE: Peaks("CPU", None, {})}

    @abstractmethod
    def _complete_work(self, work: Work) -> Work:
        """Adds each piece's op, and what only the producer knows of its kind."""

    @abstractmethod
    def _read_host(self) -> Host:
        """Its stalls are only those that no name gives away."""

    @cached_property
    @abstractmethod
    def compiles(self) -> Compiles: ...

    @cached_property
    @abstractmethod
    def collectives(self) -> list[Collective]:
        """In time order."""

    @cached_property
    @abstractmethod
    def places(self) -> Coded[Place]:
        """For each of `units`."""

    @cached_property
    @abstractmethod
    def calls(self) -> Calls: ...

    @abstractmethod
    def traits(self) -> Traits: ...

    @abstractmethod
    def bytes_copied(self, transfers: Column) -> Column:
        """For those positions in `work`. NONE where it is unknown."""

    @cached_property
    @abstractmethod
    def memory(self) -> list[Usage]: ...

    def hlo(self) -> Coded[Hlo]:
        """For each piece of work, the op of a compiled program that it is, if any."""
        return Coded(np.full(len(self.work.id), NONE), [])

    def around_launches(self, launches: Spans) -> tuple[Coded[str], Coded[str]]:
        """The innermost annotation and module."""
        marked = self.events.on_host(lambda kind: kind.category == categories.ANNOTATION)
        notes = Spans.joined(marked, self.host.annotations)
        return notes.around(launches.at), Spans.joined().around(launches.at)

    def blocks(self) -> Iterable[Sequence[Cell]]:
        """The rows of `ml_memory_block`."""
        return ()

    def recordings(self) -> list[Recording]:
        """What it can lend to the kernels that another trace replays from graphs."""
        return []

    @cached_property
    def replays(self) -> Column:
        """For each of `units`, the launch of its graph if that hides its op, or else NONE."""
        return np.full(len(self.units.id), NONE)

    @cached_property
    def lent(self) -> Lent | None:
        return None

    def graph_time(self) -> GraphTime:
        dur = self.units.dur * ~self.units.communicates
        matched = dur[self.lent.call != NONE].sum() if self.lent else 0
        return GraphTime(int(dur.sum()), int(dur[self.replays != NONE].sum()), int(matched))

    def programs(self) -> Iterable[Sequence[Cell]]:
        return self.scanned.reader.rows("buffers")

    @cached_property
    def steps(self) -> Steps:
        return read_steps(self.scanned)

    @cached_property
    def work(self) -> Work:
        return self._complete_work(read_work(self.scanned, self.events, self._is_collective))

    @cached_property
    def host(self) -> Host:
        host = self._read_host()
        host.stalls = find_stalls(self.events, host, self.steps, self.compiles.spans)
        return host

    @cached_property
    def units(self) -> Units:
        work = self.work
        runs = work.on_device if self.summary.has_device_work else work.device == POOL
        at = np.flatnonzero(runs & (work.kind != TRANSFERS))
        what = work.id[at], work.name.only(at), work.kind[at] == COMMUNICATES
        where = work.device[at].clip(NONE), work.step[at], work.start[at]
        return Units(*what, *where, work.added()[at], at)

    def peaks(self, device: int) -> Peaks:
        if device not in self._peaks:
            summary = self.summary
            own = [each for each in summary.hardware if each.device == device]
            # A process may number its devices otherwise, and some files keep only the names.
            alike = summary.hardware or [Hardware(device, name) for name in summary.devices]
            known = own or (alike if len({each.name for each in alike}) == 1 else [])
            self._peaks[device] = peaks_of(known[0] if known else Hardware(device, ""))
        return self._peaks[device]

    @cached_property
    def rated(self) -> rates.RatedCalls:
        return rates.rate_calls(self.units, self.calls, self.peaks)

    @cached_property
    def built(self) -> Built:
        return build_graph(self.steps, self.work, self.host, self.collectives)

    @cached_property
    def rank(self) -> Rank:
        summary, built, host, steps = self.summary, self.built, self.host, self.steps
        parts = parts_of(self.collectives, steps, summary.rank)
        if self.scanned.lost:  # What led up to a collective in a lost stretch is not known.
            parts = Parts(*(column[parts.in_whole_step > 0] for column in parts))
        parts, arrival, body = pieces_of(parts, built, self.work)
        peaks = self.peaks(int(self.work.device.max(initial=NONE).clip(NONE)))
        on_tpu = any(
            "/device:TPU" in name for name in self.events.outline.facts.process_names.values()
        )
        replays = host.calls.named(lambda name: "GraphLaunch" in name)
        replayed_in = steps.at(replays.at.start)
        traits = self.traits()._replace(
            device="TPU" if on_tpu else "GPU" if summary.has_device_work else None,
            model=peaks.model,
            dtypes=tuple(peaks.flops_by_dtype),
            slow_types=next((each.slow_types for each in summary.hardware), ()),
            lacks_device=host.lacks_device,
            server=summary.server,
            uses_graphs=len(replays) > 0,
            graph_steps=frozenset(steps.number[replayed_in[replayed_in != NONE]].tolist()),
            runs_ahead=bool((steps.start - steps.marker_start > LONG_NS).any()),
            has_stacks=len(host.frames) > 0,
            lead_ns=int((steps.start - steps.marker_start)[steps.is_whole][:1].sum()),
        )
        who = summary.path, summary.rank, summary.world_size, summary.origin_ns or 0
        return Rank(
            *who, summary.shift_ns, steps, traits, built.graph, built.periods, parts, arrival, body
        )

    def detailed_rank(self) -> Rank:
        """With the code and the cost of all work, which the path alone does not need."""
        work = self.work
        lines = lines_at(self.host, work.launched)
        code = self.units, self.places, self.calls, self.rated
        texts = self.hlo().map(lambda each: each.text)
        rank = detailed(self.rank, self.built, self.host, work, lines, texts, *code)
        rank.flops = rates.flops(self.units, self.rated, self.steps, self.peaks)
        return rank

    @cached_property
    def job(self) -> Job:
        """This trace on its own."""
        return join([self.rank])

    @cached_property
    def path(self) -> Segments:
        return device_time.whole_path(self.job)
