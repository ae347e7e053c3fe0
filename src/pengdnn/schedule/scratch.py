"""Lays buffers out in one arena, reusing the room of those that are dead."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pengdnn.jit.size import Size, round_up, split_constant, total
from pengdnn.kernels.view import CACHE_LINE
from pengdnn.schedule.storage import Buffer


@dataclass(eq=False)
class Room:
    bytes: Size
    tenants: list[Buffer]


class Place(NamedTuple):
    """Rooms of one size lie side by side, so that their offsets need no arithmetic each."""

    start: Size
    number: int
    pitch: Size

    @property
    def offset(self) -> Size:
        return self.start + self.number * self.pitch


@dataclass(frozen=True)
class Arena:
    rooms: Sequence[Room]

    @cached_property
    def bytes(self) -> Size:
        return total(room.bytes for room in self.rooms)

    def places(self, define: Callable[[Size], Size]) -> Mapping[Buffer, Place]:
        """`define` names a size. Without that, each offset would sum all sizes before it."""
        places: dict[Buffer, Place] = {}
        alike: dict[Size, list[Room]] = defaultdict(list)
        end: Size = 0
        for room in self.rooms:
            if isinstance(room.bytes, int):
                places |= dict.fromkeys(room.tenants, Place(0, end, 1))  # type: ignore[arg-type]
                end += room.bytes
            else:
                alike[room.bytes].append(room)
        for size, rooms in alike.items():
            start, pitch = define(end), define(size)
            for number, room in enumerate(rooms):
                places |= dict.fromkeys(room.tenants, Place(start, number, pitch))
            end = start + len(rooms) * pitch
        return places


def plan_arena(moments: Iterable[Iterable[Buffer]]) -> Arena:
    """`moments` lists, in order of time, the buffers that are touched together."""
    touched = list(map(list, moments))
    last = {buffer: time for time, buffers in enumerate(touched) for buffer in buffers}
    rooms: list[Room] = []
    homes: dict[Buffer, Room] = {}
    free: dict[Size, list[Room]] = defaultdict(list)  # By the part of their size that varies.
    for time, buffers in enumerate(touched):
        for buffer in (buffer for buffer in buffers if buffer not in homes):
            needed = round_up(buffer.bytes, CACHE_LINE)
            varying, constant = split_constant(needed)
            if vacant := free[varying]:
                room = min(vacant, key=lambda r: _misfit(split_constant(r.bytes)[1] - constant))
                room.bytes = varying + max(split_constant(room.bytes)[1], constant)
                vacant.remove(room)
            else:
                rooms.append(room := Room(needed, []))
            room.tenants.append(buffer)
            homes[buffer] = room
        for buffer in dict.fromkeys(buffer for buffer in buffers if last[buffer] == time):
            free[split_constant(homes[buffer].bytes)[0]].append(homes[buffer])
    return Arena(rooms)


def _misfit(spare: int) -> tuple[bool, int]:
    """The tightest room that is large enough, or else the one that must grow least."""
    return spare < 0, abs(spare)
