"""A loop over the steps of sequences, in which each row has its own state and its own length."""

from dataclasses import dataclass

from pengdnn.ir.graph import Graph
from pengdnn.ir.value import Axes, Op, Type, Value, expect
from pengdnn.jit.size import Size, substitute, total
from pengdnn.kernels.sequences.steps import RUNNING


class Body:
    """One step, on `RUNNING` rows. Passes over sizes leave it alone, so it has no other symbol
    unless the graph around it has no checks."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph


@dataclass(frozen=True)
class Loop(Op):
    """Its operands are the lengths, and then one for each of the body's inputs, in this order:

    the first states, what else each row keeps, sequences [rows, steps, ...], and shared values.
    The body gives the next states, and then a step of each sequence that is written. The results
    are the last states and those sequences. The scheduler lowers it.
    """

    IS_APPROXIMATE = True

    body: Body
    steps: Size
    states: int
    kept: int
    sequences: int
    fillers: tuple[int, ...]
    """For each written sequence, the body's input that stands in it past a row's length."""

    @property
    def first_sequence(self) -> int:
        """Among the body's inputs."""
        return self.states + self.kept

    @property
    def first_shared(self) -> int:
        return self.first_sequence + self.sequences

    def infer(self, *operands: Value) -> list[Type]:
        (rows,) = operands[0].shape
        return [
            Type(x.dtype, (rows, *[self.steps] * (number >= self.states), *x.shape[1:]))
            for number, x in enumerate(self.body.graph.outputs)
        ]

    def verify(self, value: Value) -> None:
        graph = self.body.graph
        expect(len(value.operands) == 1 + len(graph.inputs), "each input of a step has an operand")
        pairs = zip(graph.inputs[: self.states], graph.outputs, strict=False)
        expect(all(old.type == new.type for old, new in pairs), "a state keeps its type")

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        shared = len(self.body.graph.inputs) - self.first_shared
        return [*[0] * (1 + self.first_shared), *[None] * shared] if axis == 0 else None

    def multiply_adds(self, value: Value) -> Size:
        step = total(x.op.multiply_adds(x) for x in self.body.graph.values() if not x.is_static)
        return self.steps * substitute(step, {RUNNING.atom: value.shape[0]})
