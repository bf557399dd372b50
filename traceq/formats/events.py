"""What every reader yields: batches of Chrome-style events, with their times as columns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from traceq.formats.hints import HintColumns

Id = int | str
Track = tuple[Id, Id]
Column = NDArray[np.int64]
Mask = NDArray[np.bool_]
# The names of the args that are wanted, or None for all.
ArgNames = frozenset[str] | None

NO_ARGS = msgspec.Raw()
NO_DUR = -1.0
UNFINISHED = -1
SPAN = "X"
INSTANT_PHASES = frozenset("iIR")
FLOW_PHASES = frozenset("stf")


class Event(msgspec.Struct, gc=False, omit_defaults=True):
    """`ts` and `dur` are as a file has them; the exact times are in the batch's columns."""

    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: Id = ""
    tid: Id | None = None
    ts: float = float("nan")
    dur: float = NO_DUR
    args: msgspec.Raw = NO_ARGS
    id: Any = None
    bp: Any = None
    s: Any = None
    id2: Any = None
    scope: Any = None
    bind_id: Any = None
    flow_in: Any = None
    flow_out: Any = None
    tts: Any = None
    tdur: Any = None


@dataclass
class Kind:
    """What many events have in common, stored once."""

    phase: str
    category: str
    name: str
    pid: Id
    tid: Id
    # Of the first such event.
    arg_names: frozenset[str] = frozenset()
    on_device: bool = False
    # What it is to the analyses, whatever its producer calls it: see `producers.roles`.
    role: str = ""
    launches_kernels: bool = False
    # From the args of the first such event.
    hlo_category: str = ""
    device: Any = None
    stream: Any = None
    # Whether an instant belongs to its thread, its process or everything.
    scope: Any = None

    @property
    def track(self) -> Track:
        return self.pid, self.tid

    def describe(self, first_args: dict[str, Any]) -> None:
        self.arg_names = frozenset(first_args)
        self.device, self.stream = first_args.get("device"), first_args.get("stream")
        self.hlo_category = str(first_args.get("hlo_category", ""))


class KindTable(dict[tuple[Any, ...], int]):
    """The key is the phase, category, name, pid and tid, and then an instant's scope."""

    def __init__(self) -> None:
        self.kinds: list[Kind] = []

    def __missing__(self, key: tuple[Any, ...]) -> int:
        phase, category, name, pid, tid, *_ = key
        self.kinds.append(Kind(phase, category, name, pid, pid if tid is None else tid))
        index = self[key] = len(self.kinds) - 1
        return index

    def indexes(self, events: list[Event]) -> NDArray[np.int32]:
        found = [
            self[e.ph, e.cat, e.name, e.pid, e.tid]
            if e.s is None
            else self[e.ph, e.cat, e.name, e.pid, e.tid, repr(e.s)]
            for e in events
        ]
        return np.fromiter(found, np.int32, len(found))


@dataclass
class Batch:
    kind: NDArray[np.int32]
    start: Column
    dur: Column
    # Built on demand, since `check` needs only the columns.
    events: Callable[[], list[Event]]
    hints: HintColumns = field(default_factory=dict)


@dataclass
class Columns:
    """A batch without its events."""

    kind: NDArray[np.int32]
    start: Column
    dur: Column
    hints: HintColumns
    # The args in `ReadOptions.kept_args`, as a compressed line of JSON for each event.
    args: bytes | None = None


def encode_args(args: dict[str, Any], wanted: ArgNames = None) -> msgspec.Raw:
    if wanted is not None:
        args = {name: value for name, value in args.items() if name in wanted}
    return msgspec.Raw(msgspec.json.encode(args)) if args else NO_ARGS


def decode_args(event: Event) -> dict[str, Any]:
    try:
        args = _ARGS.decode(event.args) if event.args else {}
    except (msgspec.DecodeError, RecursionError):  # An integer of thousands of digits, say.
        return {"unparsed": bytes(event.args).decode(errors="replace")}
    return args if isinstance(args, dict) else {} if args is None else {"value": args}


def as_integer(value: Any) -> int | None:
    """JAX writes numbers as strings."""
    try:
        number = int(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if -(1 << 63) <= number < 1 << 63 else None


_ARGS = msgspec.json.Decoder(float_hook=float)
