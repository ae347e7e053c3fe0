"""Lowers a loop: its body becomes kernels on rooms in the thread's workspace."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.ir.ops.loops import Loop
from pengdnn.jit.size import Size, maximum, product, round_up
from pengdnn.kernels.elementwise.mapping import Elementwise
from pengdnn.kernels.kernel import Kernel, rewrite, undivided, with_sizes
from pengdnn.kernels.sequences.steps import MOST_ROWS, RUNNING, Link, Steps
from pengdnn.kernels.view import CACHE_LINE, View
from pengdnn.schedule.scratch import plan_arena
from pengdnn.schedule.storage import Buffer


class Lowers(Protocol):
    def __call__(
        self, outputs: Sequence[tuple[Value, View]], given: Mapping[Value, View]
    ) -> list[Kernel]:
        """The kernels that compute whole values into these views, in order."""


def steps_of(loop: Loop, tile: ir.Tile, lower: Lowers) -> Kernel:
    graph, (lengths, *operands) = loop.body.graph, tile.operands
    rooms = [_room(x) for x in graph.inputs[: loop.first_shared]]
    given = dict(zip(graph.inputs, [*rooms, *operands[loop.first_shared :]], strict=True))
    results = {x: _room(x) for x in graph.outputs}
    body = [undivided(kernel, tile.target) for kernel in lower(list(results.items()), given)]
    states = zip(rooms[: loop.states], graph.outputs, strict=False)
    body += [Elementwise(room, (results[x],)) for room, x in states]

    lasting = [view.buffer for view in (*rooms, *results.values())]
    moments = [[view.buffer for view in kernel.views()] for kernel in body]
    place = _placer([lasting, *moments, lasting], tile.workspace)
    links = list(map(Link, operands, rooms))
    ends = [*rooms[: loop.states], *map(results.__getitem__, graph.outputs[loop.states :])]
    outs = list(map(Link, tile.outs, ends))
    kernel = Steps(
        tile.out,
        lengths,
        loop.steps,
        tuple(body),
        at_start=tuple(links[: loop.first_sequence]),
        at_end=tuple(outs[: loop.states]),
        read=tuple(links[loop.first_sequence :]),
        written=tuple(outs[loop.states :]),
        fillers=tuple(rooms[number] for number in loop.fillers),
    )
    return rewrite(kernel, View, place)


def _room(value: Value) -> View:
    return value.plain_view(Buffer("step", bytes=product(value.shape) * value.dtype.itemsize))


def _placer(
    moments: Sequence[Sequence[object]], workspace: Callable[[Size], View]
) -> Callable[[View], View]:
    """Moves the loop's own buffers into the workspace, after what its kernels take of that."""
    buffers = {buffer for moment in moments for buffer in moment if isinstance(buffer, Buffer)}
    full = {
        buffer: replace(buffer, bytes=with_sizes(buffer.bytes, {RUNNING: MOST_ROWS}))
        for buffer in buffers
        if buffer.kind == "step"
    }
    arena = plan_arena([full[b] for b in moment if b in full] for moment in moments)
    start = round_up(maximum(0, *(b.bytes for b in buffers if b.kind == "workspace")), CACHE_LINE)
    places, whole = arena.places(lambda size: size), workspace((start + arena.bytes) // 4).buffer

    def place(view: View) -> View:
        if view.buffer not in full:
            return view
        offset = (start + places[full[view.buffer]].offset) // view.dtype.itemsize
        return replace(view, buffer=whole, offset=view.offset + offset)

    return place
