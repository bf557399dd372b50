"""What the walk needs of one trace: pieces of time, each with the piece that it waited for."""

import zlib
from dataclasses import dataclass

import msgspec
import numpy as np

from traceq.formats.events import Column

COMPUTE, COMMUNICATION, TRANSFER = "compute", "communication", "transfer"
QUEUED, INPUT, COMPILE, ALLOCATOR, LAUNCH = "queued", "input", "compile", "allocator", "launch"
# The name of host time that is in no op.
PYTHON = "Python"
# Launching or starting one kernel takes microseconds. A stretch of this length has another cause.
LONG_NS = 500_000


class Label(msgspec.Struct, frozen=True, array_like=True):
    """What goes on in a piece."""

    kind: str
    name: str
    # The function of the user's own that the host is in.
    line: str | None = None
    # For host time that follows a blocking call, that call and where it was made.
    after_sync: str | None = None
    # Whether the host launches work all through it, as in a compiled region.
    is_launching: bool = False


class Window(msgspec.Struct, frozen=True, array_like=True):
    step_id: int | None
    step: int | None
    start: int
    end: int
    # The piece that ends it.
    last: int


class Traits(msgspec.Struct):
    """What the trace says about the program, so that no remedy suggests what it already does."""

    producer: str = "unknown"
    device: str | None = None
    is_compiled: bool = False
    uses_graphs: bool = False
    has_stacks: bool = False
    # From the first whole step's marker to its window, while the device ran earlier work.
    lead_ns: int = 0


class Header(msgspec.Struct):
    labels: list[Label]
    windows: list[Window]
    # For each collective's `slice` id, the pieces in which this rank takes part in it.
    collectives: dict[int, list[int]]
    # Unix time of `ts` 0, or 0 if that is unknown.
    origin: int
    traits: Traits


@dataclass
class Graph:
    """Every column has a value for each piece: a kernel, a copy or a stretch of a thread."""

    header: Header
    start: Column
    end: Column
    label: Column
    # The piece that it waited for, or NONE, and 1 if only the timing shows that.
    after: Column
    inferred: Column
    # The `slice` id of its work, or NONE on the host.
    work: Column

    def piece(self, at: int) -> tuple[int, int, int, int, int, int]:
        """One piece's value in each column, as Python's integers, which are quicker to use."""
        start, end, label, after = self.start, self.end, self.label, self.after
        inferred, work = self.inferred.item(at), self.work.item(at)
        return start.item(at), end.item(at), label.item(at), after.item(at), inferred, work

    def busy_share(self) -> float:
        """The part of the windows in which any work runs, on the path or off it."""
        order = np.flatnonzero(self.work >= 0)
        order = order[np.argsort(self.start[order])]
        start, reached = self.start[order], np.maximum.accumulate(self.end[order])
        start = np.maximum(start, np.append(start[:1], reached[:-1]))
        if not len(order) or not self.header.windows:
            return 0
        bounds = np.array([(each.start, each.end) for each in self.header.windows])
        done = np.append(0, np.cumsum(reached - start))
        at = np.searchsorted(start, bounds)
        busy = done[at] - np.where(at > 0, np.maximum(reached[at - 1] - bounds, 0), 0)
        return float(np.diff(busy).sum() / max(np.diff(bounds).sum(), 1))

    def to_bytes(self) -> bytes:
        """A job's workers send this, so it is kept small: neighbouring pieces differ by little."""
        columns = np.stack([self.start, self.end, self.label, self.after, self.inferred, self.work])
        differences = np.diff(columns, prepend=0).astype("<i8").tobytes()
        return zlib.compress(msgspec.msgpack.encode((self.header, differences)), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Graph":
        header, differences = msgspec.msgpack.decode(
            zlib.decompress(data), type=tuple[Header, bytes]
        )
        return cls(header, *np.frombuffer(differences, "<i8").reshape(6, -1).cumsum(axis=1))
