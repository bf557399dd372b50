"""XLA's xplane.proto, and the values of its stats."""

import math
import zlib
from collections.abc import Iterable
from typing import Any

from traceq import limits
from traceq.formats.events import ArgNames
from traceq.protobuf import build_messages, text

PLANES, ERRORS, WARNINGS, HOSTNAMES = 1, 2, 3, 4  # Fields of XSpace.
LINES = 3  # Of XPlane.
EVENTS = 4  # Of XLine.

messages = build_messages(
    {
        "XPlane": """1 id int64, 2 name string, 4 event_metadata EventEntry[],
            5 stat_metadata StatEntry[], 6 stats XStat[]""",
        "EventEntry": "1 key int64, 2 value XEventMetadata",
        "StatEntry": "1 key int64, 2 value XStatMetadata",
        "XLine": """1 id int64, 2 name string, 3 timestamp_ns int64, 4 events XEvent[],
            11 display_name string""",
        "XEvent": """1 metadata_id int64, 2 offset_ps int64, 3 duration_ps int64, 4 stats XStat[],
            5 num_occurrences int64""",
        "XStat": """1 metadata_id int64, 2 real double, 3 unsigned uint64, 4 signed int64,
            5 text string, 6 blob bytes, 7 reference uint64, 8 gzipped bytes""",
        "XEventMetadata": "2 name string, 4 display_name string, 5 stats XStat[]",
        "XStatMetadata": "2 name string",
    }
)


def stats_as_args(
    stats: Iterable[Any], names: dict[int, str], wanted: ArgNames = None
) -> dict[str, Any]:
    args = {}
    for stat in stats:
        name = names.get(stat.metadata_id) or f"stat {stat.metadata_id}"
        if wanted is None or name in wanted:
            args[name] = _value(stat, names)
    return args


def _value(stat: Any, names: dict[int, str]) -> Any:
    present = stat.ListFields()
    if not present:
        return None
    field, value = present[-1]
    match field.name:
        case "signed":
            return value
        case "reference":
            return names.get(value, f"stat {value}")
        case "text":
            return text(value)
        # What neither JSON nor SQL can hold as a number is kept as text.
        case "unsigned":
            return value if value < 1 << 63 else str(value)
        case "real":
            return value if math.isfinite(value) else str(value)
        case "blob":
            return value.hex()
        case "gzipped":
            try:
                return text(zlib.decompressobj(wbits=47).decompress(value, limits.MIB))
            except zlib.error:
                return value.hex()
    return None
