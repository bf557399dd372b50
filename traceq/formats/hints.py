"""The few args that the first reading of a trace keeps: step numbers, ids and device clocks."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

ABSENT = int(np.iinfo(np.int64).min)


class Hints(msgspec.Struct, gc=False):
    """One event's hints, as the file has them."""

    correlation: Any = None
    correlation_id: Any = None
    step_num: Any = None
    finished: Any = None
    is_root: Any = msgspec.field(default=None, name="_r")
    run_id: Any = None
    hlo_module: Any = None
    device_ordinal: Any = None
    device_offset_ps: Any = None
    device_duration_ps: Any = None
    # XLA ties the event that hands work over to the event that takes it up.
    producer_id: Any = msgspec.field(default=None, name="_p")
    producer_type: Any = msgspec.field(default=None, name="_pt")
    consumer_id: Any = msgspec.field(default=None, name="_c")
    consumer_type: Any = msgspec.field(default=None, name="_ct")


FIELD_OF_ARG = dict(zip(Hints.__struct_encode_fields__, Hints.__struct_fields__, strict=True))
HINT_NAMES = frozenset(FIELD_OF_ARG)
TEXT_FIELDS = frozenset({"hlo_module"})
# Not an arg: the `id` of a flow event that ties a launch to its kernel.
FLOW_ID = "flow_id"

# For each field of `Hints`, the positions in a batch of the events that have it, and their values.
HintColumns = dict[str, tuple[Any, Any]]


class Sparse(NamedTuple):
    """An integer that only some spans have. `spans` is sorted."""

    spans: NDArray[np.int64]
    values: NDArray[np.int64]

    def of(self, spans: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each span's value, or ABSENT."""
        if not len(self.spans):
            return np.full(len(spans), ABSENT)
        at = np.searchsorted(self.spans, spans).clip(max=len(self.spans) - 1)
        return np.where(self.spans[at] == spans, self.values[at], ABSENT)


def as_columns(positions: Sequence[int], hints: Iterable[Hints]) -> HintColumns:
    by_field = zip(*map(msgspec.structs.astuple, hints), strict=True)
    columns: HintColumns = {}
    for name, values in zip(Hints.__struct_fields__, by_field, strict=False):
        if values.count(None) < len(values):
            present = [value is not None for value in values]
            kept = list(compress(values, present))
            at = np.array(positions)[present]
            columns[name] = at, kept if name in TEXT_FIELDS else as_integers(kept)
    return columns


def as_integers(values: Sequence[Any]) -> NDArray[np.int64]:
    """JAX writes numbers as text, and ids as signed or unsigned. Anything else is ABSENT."""
    try:
        integers = np.array(values, np.int64)
        if integers.ndim == 1:
            return integers
    except (TypeError, ValueError, OverflowError):
        pass
    return np.array(list(map(_as_signed, values)), np.int64)


def _as_signed(value: Any) -> int:
    try:
        return (int(value) - ABSENT) % (1 << 64) + ABSENT
    except (TypeError, ValueError, OverflowError):
        return ABSENT
