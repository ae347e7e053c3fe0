"""The recurrent cells that frameworks have as one op. Weights are [gates * width, inputs]."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pengdnn.ir import Builder, Value
from pengdnn.ir.composites.loops import Looping

Cell = Callable[[Builder, Value, Value, Sequence[Value]], list[Value]]
"""Of the input's share of the gates, the state's share, and the states: the next states."""


@dataclass(frozen=True)
class Layer:
    input_weights: Value
    state_weights: Value
    input_bias: Value | None = None
    state_bias: Value | None = None


def recurrent(
    build: Builder,
    cell: str,
    x: Value,
    firsts: Sequence[Value],
    layer: Layer,
    lengths: Value | None,
) -> tuple[list[Value], Value]:
    """The last states, and every step of the first state. That and x are [rows, steps, width]."""

    def share(x: Value, weights: Value, bias: Value | None) -> Value:
        product = build.matmul(x, build.swap_last(weights))
        return build.apply("add", product, bias) if bias else product

    inputs, loop = share(x, layer.input_weights, layer.input_bias), Looping(build, x.shape[1])
    states = list(map(loop.state, firsts))
    own = share(states[0], layer.state_weights, layer.state_bias)
    nexts = CELLS[cell](build, build.gather(inputs, loop.counter, 1), own, states)
    lasts, (outputs,) = loop.finish(nexts, nexts[:1], lengths)
    return lasts, build.transpose(outputs, [1, 0, 2])


def _gates(build: Builder, x: Value, count: int) -> list[Value]:
    width = x.shape[1] // count
    return [build.slice(x, 1, i * width, width) for i in range(count)]


def _gru(build: Builder, given: Value, own: Value, states: Sequence[Value]) -> list[Value]:
    apply, (a, b) = build.apply, (_gates(build, x, 3) for x in (given, own))
    reset, update = (apply("sigmoid", apply("add", a[i], b[i])) for i in range(2))
    fresh = apply("tanh", apply("add", a[2], apply("mul", reset, b[2])))
    return [apply("add", fresh, apply("mul", update, apply("sub", states[0], fresh)))]


def _lstm(build: Builder, given: Value, own: Value, states: Sequence[Value]) -> list[Value]:
    apply = build.apply
    entering, keeping, fresh, leaving = _gates(build, apply("add", own, given), 4)
    kept = apply("mul", apply("sigmoid", keeping), states[1])
    memory = apply("add", kept, apply("mul", apply("sigmoid", entering), apply("tanh", fresh)))
    return [apply("mul", apply("sigmoid", leaving), apply("tanh", memory)), memory]


def _plain(activation: str) -> Cell:
    return lambda build, given, own, _: [build.apply(activation, build.apply("add", own, given))]


CELLS: dict[str, Cell] = {
    **{"gru": _gru, "lstm": _lstm},
    **{f"rnn_{activation}": _plain(activation) for activation in ("tanh", "relu")},
}
