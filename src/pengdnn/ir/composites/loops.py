"""Makes a `Loop` of one step, which a bridge builds like any other values.

What needs no state leaves the loop: the input's share of each product above all. Where a mask
keeps every state as it was, a row stops at the last step that the mask lets through.
"""

from collections.abc import Sequence
from itertools import accumulate, count
from typing import NamedTuple

from pengdnn import ir
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.composites.masks import length_of
from pengdnn.ir.composites.steps import AllSteps
from pengdnn.ir.matching import broadcast_source, call_of, number_of
from pengdnn.ir.ops.loops import Body, Loop
from pengdnn.ir.ops.numbers import scalar
from pengdnn.ir.ops.views import ToShape
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, product
from pengdnn.kernels.sequences.steps import RUNNING

_serials = count()


class _Choice(NamedTuple):
    """A select by one flag for each row and step."""

    flags: Value
    is_negated: bool
    idle: Value
    """What it gives where the row is masked out."""


class Looping:
    def __init__(self, build: Builder, steps: Size) -> None:
        self.build, self.steps = build, steps
        self.counter = self._placeholder(DType.I32, ())
        self.firsts: dict[Value, Value] = {}
        self._measures = len(build.measures)
        self.of_states: set[Value] = set()
        self.varying = {self.counter}

    def state(self, first: Value) -> Value:
        """Stands for its value at the start of a step."""
        if not first.rank:
            raise Unsupported("one of its states is not one for each row")
        self.firsts[state := self._placeholder(first.dtype, first.shape)] = first
        return state

    def finish(
        self, nexts: Sequence[Value], written: Sequence[Value], lengths: Value | None = None
    ) -> tuple[list[Value], list[Value]]:
        """The last states, and all steps of the written values, as [steps, ...].

        Past one of the given lengths, a row's states stay and its written values are zero.
        """
        build = self.build
        if len(build.measures) > self._measures:
            raise Unsupported("a size or a check in it depends on the data")
        what = "a state changes its shape"
        nexts = [
            build.assume(x, old.shape, what) for x, old in zip(nexts, self.firsts, strict=True)
        ]
        results = self._with_split_products([*nexts, *written])
        nexts, written = results[: len(nexts)], results[len(nexts) :]
        every = AllSteps(build, self.counter, self.steps, self.varying)
        if not nexts:
            if lengths:
                raise Unsupported("it has no state, and its length depends on the data")
            return [], list(map(every.by_steps, written))

        rows = nexts[0].shape[0]
        zeros = [build.constant(0, x.dtype, x.shape) for x in written]
        own, fillers = self._stops(nexts, written, every) or (None, zeros)
        limit = lengths and build.expand(build.cast(lengths, DType.I32), (rows,))
        least = build.apply("minimum", own, limit) if own and limit else own or limit
        least = least or build.expand(scalar(build, self.steps, DType.I32), (rows,))
        op, operands = _Closer(self, every, rows).closed(nexts, written, fillers)
        results = build.results(op, least, *operands)
        sequences = [build.transpose(x, [1, 0, *range(2, x.rank)]) for x in results[len(nexts) :]]
        for number, (x, filler) in enumerate(zip(sequences, fillers, strict=True)):
            if limit and number_of(filler) != 0:
                steps = build.insert_axis(build.iota(self.steps, DType.I32), 1)
                is_run = build.apply("less", steps, limit)
                is_run = build.reshape(is_run, (*is_run.shape, *[1] * (x.rank - 2)))
                sequences[number] = build.apply("select", is_run, x, 0)
        return results[: len(nexts)], sequences

    def _placeholder(self, dtype: DType, shape: tuple[Size, ...]) -> Value:
        return self.build.make(ir.Input(f"carried {next(_serials)}", dtype, shape))

    def note(self, value: Value) -> Value:
        for each in ir.in_order([value], lambda x: x in self.varying or x in self.of_states):
            if each in self.firsts or self.of_states.intersection(each.operands):
                self.of_states.add(each)
            elif self.varying.intersection(each.operands):
                self.varying.add(each)
        return value

    def _with_split_products(self, results: Sequence[Value]) -> list[Value]:
        build, made = self.build, dict[Value, Value]()
        for value in ir.in_order(map(self.note, results), lambda x: x not in self.of_states):
            if value not in self.of_states or value in self.firsts:
                made[value] = value
                continue
            operands = [made[operand] for operand in value.operands]
            new = self._split(*operands) if isinstance(value.op, ir.MatMul) else None
            made[value] = self.note(new or build.make(value.op, *operands))
        return [made[value] for value in results]

    def _split(self, a: Value, weights: Value) -> Value | None:
        """concat(x, h) @ w is x @ w[:n] + h @ w[n:]."""
        build = self.build
        if a.op != ir.Concat(a.rank - 1) or not weights.is_static or weights.rank != 2:
            return None
        starts = accumulate((part.shape[-1] for part in a.operands), initial=0)
        sides: tuple[list[tuple[Value, Value]], ...] = [], []
        for part, start in zip(a.operands, starts, strict=False):
            rows = build.slice(weights, 0, start, part.shape[-1])
            sides[part not in self.of_states].append((part, rows))
        if not sides[1]:
            return None
        pairs = (tuple(zip(*side, strict=True)) for side in sides)
        return build.add_all(
            build.matmul(build.concat(parts, a.rank - 1), build.concat(rows, 0))
            for parts, rows in pairs
        )

    def _stops(
        self, nexts: Sequence[Value], written: Sequence[Value], every: AllSteps
    ) -> tuple[Value, list[Value]] | None:
        """Each row's length, and what stands for each written value past it."""
        kept = [
            next((c for c in self._choices(new) if c.idle is old), None)
            for old, new in zip(self.firsts, nexts, strict=True)
        ]
        masks = {choice and choice[:2] for choice in kept}
        if len(masks) > 1 or not (mask := masks.pop()):
            return None
        fillers = []
        for x in written:
            idle = next((c.idle for c in self._choices(x) if c[:2] == mask), x)
            if idle not in self.firsts and (idle in self.of_states or idle in self.varying):
                return None
            fillers.append(idle)
        flags = every.by_rows(mask[0])
        flags = self.build.apply("not", flags) if mask[1] else flags
        return self.build.expand(length_of(self.build, flags), nexts[0].shape[:1]), fillers

    def _choices(self, x: Value) -> list[_Choice]:
        function, arguments = call_of(_unrenamed(x))
        if function != "select" or not isinstance(condition := arguments[0], Value):
            return []
        flags = broadcast_source(self.build, _unrenamed(condition))
        if condition not in self.varying or product(flags.shape[1:]) != 1:
            return []
        flags = self.note(self.build.reshape(flags, flags.shape[:1]))
        then, otherwise = (
            _unrenamed(each)
            if isinstance(each, Value)
            else self.build.constant(each, x.dtype, x.shape)
            for each in arguments[1:]
        )
        return [_Choice(flags, False, otherwise), _Choice(flags, True, then)]


def _unrenamed(x: Value) -> Value:
    """Before any views that only give the batch size another name."""
    while isinstance(x.op, ir.Assume | ir.Expand) and x.shape[1:] == x.operands[0].shape[1:]:
        if x.operands[0].shape[0] == 1:
            break
        (x,) = x.operands
    return x


class _Closer:
    """Builds the step again as a graph of its own, with inputs for what comes from outside."""

    def __init__(self, looping: Looping, every: AllSteps, rows: Size) -> None:
        self._looping, self._every, self._rows, self._body = looping, every, rows, Builder()
        self._inputs: dict[str, dict[Value, Value]] = {
            kind: {} for kind in ("state", "kept", "sequence", "shared")
        }
        self._made = {
            old: self._input("state", first, old) for old, first in looping.firsts.items()
        }

    def closed(
        self, nexts: Sequence[Value], written: Sequence[Value], fillers: Sequence[Value]
    ) -> tuple[Loop, list[Value]]:
        of_states, results = self._looping.of_states, [*nexts, *written]
        for value in ir.in_order(results, lambda x: x not in of_states):
            if value in of_states and value not in self._made:
                self._made[value] = self._remade(value)
        outputs = tuple(map(self._by_rows, results))
        filling = [self._made.get(x) or self._input("kept", x, x) for x in fillers]
        inputs = {inner: outer for kind in self._inputs.values() for inner, outer in kind.items()}
        graph = ir.Graph(tuple(inputs), outputs, (ir.Output("step"),) * len(outputs))
        counts = [len(kind) for kind in self._inputs.values()][:3]
        places = tuple(map(graph.inputs.index, filling))
        op = Loop(Body(graph), self._looping.steps, counts[0], counts[1], counts[2], places)
        return op, list(inputs.values())

    def _remade(self, value: Value) -> Value:
        op, axes = value.op, value.rank and value.op.operand_axes(value, 0, value.shape[0])
        if isinstance(op, ir.Expand | ir.Assume) and not isinstance(
            value.operands[0].shape[0], int
        ):
            axes = [0]  # Two names for the batch size, which `_shape` requires to agree.
        is_plain = not isinstance(op, Loop) and len(value.result_types) == 1
        if not axes or not is_plain or not set(axes) <= {0, None}:
            raise Unsupported("its rows depend on each other, or an op in it has no kernel there")
        operands = [
            self._by_rows(x) if axis == 0 else self._shared(x)
            for x, axis in zip(value.operands, axes, strict=True)
        ]
        if isinstance(op, ir.Slice) and not isinstance(op.start, int):
            raise Unsupported("a size within a row depends on the request")
        if isinstance(op, ToShape):
            return self._body.view(type(op)(self._shape(value)), *operands)
        return self._body.make(op, *operands)

    def _by_rows(self, x: Value) -> Value:
        if x in self._made:
            return self._made[x]
        build, shape = self._looping.build, self._shape(x)
        if isinstance(x.op, ir.Constant):
            return self._body.make(ir.Constant(x.op.formula, shape))
        small = self._looping.note(broadcast_source(build, x))
        is_varying = x in self._looping.varying
        if small.shape[0] == 1 and small.is_static:
            return self._body.view(ir.Expand(shape), self._shared(small))
        small = self._looping.note(build.expand(small, (self._rows, *small.shape[1:])))
        outer = self._every.by_rows(small) if is_varying else small
        inner = self._input("sequence" if is_varying else "kept", outer, small)
        return self._made.setdefault(x, self._body.view(ir.Expand(shape), inner))

    def _shared(self, x: Value) -> Value:
        if not x.is_static:
            raise Unsupported("it multiplies by, or looks up in, something other than weights")
        known = next((i for i, outer in self._inputs["shared"].items() if outer is x), None)
        inner = known or self._body.input(f"input {len(self._body.inputs)}", x.dtype, x.shape, True)
        self._inputs["shared"][inner] = x
        return inner

    def _input(self, kind: str, outer: Value, like: Value) -> Value:
        inner = self._body.input(f"{kind} {len(self._body.inputs)}", like.dtype, self._shape(like))
        shape = self._rows, *outer.shape[1:]
        self._inputs[kind][inner] = self._looping.build.assume(
            outer, shape, "its batch sizes differ"
        )
        return inner

    def _shape(self, x: Value) -> tuple[Size, ...]:
        if not x.rank or not all(isinstance(size, int) for size in x.shape[1:]):
            raise Unsupported("a size within a row depends on the request")
        self._looping.build.require(x.shape[0], self._rows, "its batch sizes differ")
        return RUNNING, *x.shape[1:]
