"""Who waits for whom, followed across groups to the ranks that wait for no one."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from traceq.formats.flight import DEFAULT_GROUP, Group
from traceq.hangs.ring import FINISHED_OR_FAILED, PENDING, TIMED_OUT, Ring

# After a gloo timeout, this many later collectives may have been queued and failed with it.
_MOST_IN_FLIGHT = 64


@dataclass
class Wait:
    what: str
    waiting: set[int]
    absent: set[int]
    # False when gloo has retired it everywhere: it failed, or the absent rank was dumped earlier.
    is_certain: bool = True


def find_waits(rings: dict[int, Ring], world: set[int]) -> list[Wait]:
    present: dict[Group, set[int]] = defaultdict(set)
    for rank, ring in rings.items():
        for group in ring.series:
            present[group].add(rank)
    waits: list[Wait] = []
    for group, ranks in present.items():
        # gloo does not list a sub-group's ranks, so they are those that were seen in it.
        members = world if group.name == DEFAULT_GROUP else set(group.ranks) or ranks
        waits += _waits_in(group, members & rings.keys(), rings)
    return waits + list(_unanswered_pairs(rings, world))


def group_name(group: Group) -> str:
    return "the default group" if group.name == DEFAULT_GROUP else f"group {group.name}"


def _reached(ring: Ring, group: Group) -> int | None:
    """The last collective that the rank is known to have queued."""
    if group in ring.series:
        return int(ring.series[group].seq[-1])
    if not ring.is_partial:
        return 0
    return ring.enqueued if group.name == DEFAULT_GROUP else None


def _waits_in(group: Group, members: set[int], rings: dict[int, Ring]) -> Iterator[Wait]:
    reached = {rank: at for rank in members if (at := _reached(rings[rank], group)) is not None}
    if len(set(reached.values())) < 2:
        return
    seq = min(reached.values()) + 1
    states, what, went_on = {}, "", False
    for rank in sorted(reached):
        series = rings[rank].series.get(group)
        if series and (at := series.find(seq)) is not None:
            states[rank] = int(series.state[at])
            what = what or rings[rank].calls[series.call[at]].text
            went_on |= series.state[-1] == PENDING or reached[rank] - seq > _MOST_IN_FLIGHT
    is_certain = not {PENDING, TIMED_OUT}.isdisjoint(states.values())
    if is_certain or (FINISHED_OR_FAILED in states.values() and not went_on):
        absent = {rank for rank, at in reached.items() if at < seq}
        yield Wait(
            f"collective {seq} of {group_name(group)}, {what}", set(states), absent, is_certain
        )


def _unanswered_pairs(rings: dict[int, Ring], world: set[int]) -> Iterator[Wait]:
    for rank, ring in rings.items():
        for pair in sorted(ring.pending_pairs, key=str):
            group, verb, own_place, peer_place = pair
            members = sorted(world) if group.name == DEFAULT_GROUP else group.ranks
            if peer_place >= len(members) or not (peer := rings.get(members[peer_place])):
                continue
            answer = (group, "recv" if verb == "send" else "send", peer_place, own_place)
            can_count = not ring.is_partial and not peer.is_partial
            if (
                peer.pairs[answer] < ring.pairs[pair]
                if can_count
                else answer not in peer.pending_pairs
            ):
                yield Wait(f"a {verb} in {group_name(group)}", {rank}, {members[peer_place]})


def ranks_in_state(rings: dict[int, Ring], state: int) -> set[int]:
    return {
        rank
        for rank, ring in rings.items()
        if any((series.state == state).any() for series in ring.series.values())
        or state in ring.pending_pairs.values()
    }


def roots(waits: list[Wait], rings: dict[int, Ring]) -> set[int]:
    """The absent ranks that are not themselves waiting."""
    absent = {rank for wait in waits for rank in wait.absent}
    free = absent - {rank for wait in waits for rank in wait.waiting}
    return (free - ranks_in_state(rings, PENDING)) or free


def outnumbered(waits: list[Wait]) -> set[int]:
    """In a deadlock, those who are missing from where most of the others are."""
    best = max(len(wait.waiting) / len(wait.absent) for wait in waits)
    leading = [wait for wait in waits if len(wait.waiting) / len(wait.absent) == best]
    return leading[0].absent if len(leading) == 1 and best > 1 else set()
