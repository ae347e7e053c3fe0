"""The programs for recurrent layers: the graph's loop, around a step whose widths are symbols.

The input's share of each gate is given. The state's weights are packed gate by gate, and so are one
matrix in which each gate has whole panels.
"""

from collections.abc import Callable
from functools import partial

from pengdnn import ir
from pengdnn.clib.operators import DIRECT, F32, ROWS, Operator, Programs
from pengdnn.ir import Builder, Graph, Value
from pengdnn.ir.ops.loops import Body, Loop
from pengdnn.ir.ops.numbers import scalar
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, round_up, symbol
from pengdnn.kernels.sequences.steps import RUNNING
from pengdnn.targets import Target

STEPS, WIDTH, PROJECTED = symbol("count"), symbol("width"), symbol("projected")


class _Step(Builder):
    """Its inputs are declared to the library too, in the order that a `Loop` wants."""

    def __init__(self, target: Target, gates: int, state: Size, has_attention: bool) -> None:
        super().__init__()
        self.outer, self.pitch = Operator(DIRECT), round_up(WIDTH, target.nr)
        self.operands = [self.outer.matrix("first", F32, (ROWS, state))]
        self.state = self.input("state", F32, (RUNNING, state))
        self._given = self._sequence("x", (gates, WIDTH))
        self.attention = self._sequence("attention", (1,)) if has_attention else None
        self._weights = self.shared("w", (1, symbol("elements")))

    def _sequence(self, name: str, shape: Shape) -> Value:
        self.operands.append(self.outer.matrix(name, F32, (ROWS, STEPS, *shape)))
        return self.input(name, F32, (RUNNING, *shape))

    def shared(self, name: str, shape: Shape) -> Value:
        self.operands.append(self.outer.input(name, F32, shape))
        return self.input(name, F32, shape)

    def gates(self, x: Value, first: int, count: int) -> list[tuple[Value, Value]]:
        """For some gates: the input's share, and x times their weights."""
        size = x.shape[1] * self.pitch
        weights = self.slice(
            self.reshape(self._weights, self._weights.shape[1:]), 0, first * size, count * size
        )
        sums = self.make(ir.MatMul("packed", count * self.pitch), x, weights)
        return [
            (
                self.reshape(self.slice(self._given, 1, first + i, 1), (RUNNING, WIDTH)),
                self.slice(sums, 1, i * self.pitch, WIDTH),
            )
            for i in range(count)
        ]

    def repeated(self, following: Value) -> Graph:
        """The program that gives the state after each step."""
        body = Body(self.graph(following, following))
        loop = Loop(body, STEPS, 1, 0, 1 + bool(self.attention), (0,))
        lengths = self.outer.expand(scalar(self.outer, STEPS, DType.I32), (ROWS,))
        return self.outer.finished(self.outer.results(loop, lengths, *self.operands)[1])


def programs(target: Target) -> Programs:
    cells: dict[str, Callable[[Target], Graph]] = {
        "plain": _plain,
        "lstm": partial(_lstm, projects=False),
        "lstm.projected": partial(_lstm, projects=True),
        "gru": partial(_gru, resets_first=True),
        "gru.linear_first": partial(_gru, resets_first=False),
    }
    for name, cell in cells.items():
        yield f"cell.{name}", [partial(cell, target)], target


def _plain(target: Target) -> Graph:
    """One program has all three activations, which cost little beside the product."""
    step = _Step(target, 1, WIDTH, False)
    f, settings = step.apply, step.shared("settings", (1, 3))
    is_tanh, is_sigmoid, slope = (step.slice(settings, 1, i, 1) for i in range(3))
    x = f("add", *step.gates(step.state, 0, 1)[0])
    y = f("select", f("greater", is_tanh, 0.0), f("tanh", x), f("prelu", x, slope))
    return step.repeated(f("select", f("greater", is_sigmoid, 0.0), f("sigmoid", x), y))


def _lstm(target: Target, projects: bool) -> Graph:
    width = PROJECTED if projects else WIDTH
    step = _Step(target, 4, width + WIDTH, False)
    if projects:  # The state's size alone would not say how it divides.
        projection = step.shared("projection", (WIDTH, width))
    f, peepholes = step.apply, step.shared("peepholes", (3, WIDTH))
    last, memory = step.slice(step.state, 1, 0, width), step.slice(step.state, 1, width, WIDTH)
    entering, keeping, fresh, leaving = (f("add", *pair) for pair in step.gates(last, 0, 4))

    def gate(x: Value, number: int, seen: Value) -> Value:
        return f("sigmoid", f("fma", step.slice(peepholes, 0, number, 1), seen, x))

    kept = f("mul", gate(keeping, 1, memory), memory)
    memory = f("fma", gate(entering, 0, memory), f("tanh", fresh), kept)
    y = f("mul", gate(leaving, 2, memory), f("tanh", memory))
    return step.repeated(step.concat([step.matmul(y, projection) if projects else y, memory], 1))


def _gru(target: Target, resets_first: bool) -> Graph:
    step = _Step(target, 3, WIDTH, True)
    f, gates = step.apply, step.gates(step.state, 0, 2 if resets_first else 3)
    update, reset = (f("sigmoid", f("add", *pair)) for pair in gates[:2])
    if resets_first:
        fresh = f("add", *step.gates(f("mul", reset, step.state), 2, 1)[0])
    else:
        given, own = gates[2]
        fresh = f("fma", reset, f("add", own, step.shared("bias", (1, WIDTH))), given)
    assert step.attention
    update = f("mul", update, f("sub", 1.0, step.attention))
    return step.repeated(
        f("fma", update, step.state, f("mul", f("sub", 1.0, update), f("tanh", fresh)))
    )
