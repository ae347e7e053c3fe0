"""Lays buffers out in one arena, reusing the room of those that are dead."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pengdnn.jit.size import Size, maximum, round_up
from pengdnn.kernels.view import CACHE_LINE
from pengdnn.schedule.storage import Buffer


@dataclass(frozen=True)
class Arena:
    offsets: Mapping[Buffer, Size]
    bytes: Size


@dataclass
class _Room:
    bytes: Size
    free_after: int
    tenants: list[Buffer]


def plan_arena(moments: Iterable[Iterable[Buffer]]) -> Arena:
    """`moments` lists, in order of time, the buffers that are touched together."""
    spans: dict[Buffer, tuple[int, int]] = {}
    for time, buffers in enumerate(moments):
        for buffer in buffers:
            spans[buffer] = spans.get(buffer, (time,))[0], time

    rooms: list[_Room] = []
    for buffer, (first, last) in spans.items():
        needed = round_up(buffer.bytes, CACHE_LINE)
        free = [r for r in rooms if r.free_after < first and isinstance(r.bytes - needed, int)]
        if not free:
            rooms.append(_Room(needed, last, [buffer]))
            continue
        room = min(free, key=lambda r: _misfit(r.bytes - needed))
        room.bytes += maximum(needed - room.bytes, 0)
        room.free_after = last
        room.tenants.append(buffer)

    offsets: dict[Buffer, Size] = {}
    end: Size = 0
    for room in rooms:
        offsets |= dict.fromkeys(room.tenants, end)
        end += room.bytes
    return Arena(offsets, end)


def _misfit(spare: Size) -> tuple[bool, int]:
    """The tightest room that is large enough, or else the one that must grow least."""
    assert isinstance(spare, int)
    return spare < 0, abs(spare)
