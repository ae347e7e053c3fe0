"""A TF2 While, or a TF1 frame, as a loop of the graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from pengdnn.bridges.tensorflow.model.body import Library, Node, Tensor
from pengdnn.bridges.tensorflow.model.clusters import WHILES, Cluster, is_list_op
from pengdnn.bridges.tensorflow.translate.late import is_late
from pengdnn.bridges.tensorflow.translate.nested.frames import (
    Folded,
    Frame,
    Item,
    Outer,
    arguments_of,
    function_of,
    known_of,
    value_of,
)
from pengdnn.bridges.tensorflow.translate.nested.lists import Sequential, translate_list_op
from pengdnn.bridges.tensorflow.translate.ops import Call
from pengdnn.bridges.tensorflow.translate.ops.call import is_never_negative
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.composites.entries import uncast
from pengdnn.ir.composites.loops import Looping
from pengdnn.ir.matching import number_of
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, maximum, minimum

_PASSING = ("Identity", "Enter", "Switch", "NextIteration", "LoopCond")


@dataclass(frozen=True)
class _Part:
    """The condition or the body of a loop."""

    nodes: Mapping[str, Node]
    variables: Sequence[Tensor]
    results: Sequence[Tensor]
    given: Mapping[Tensor, Item]

    def origin(self, tensor: Tensor) -> Tensor:
        while tensor not in self.given and (node := self.nodes[tensor.node]).op in _PASSING:
            tensor = node.inputs[0]
        return tensor


def translate_cluster(call: Call, library: Library) -> list[Value]:
    cluster = call.node
    assert isinstance(cluster, Cluster)
    given = {
        t: Outer(call.tensors, now) for t, now in zip(cluster.outside, cluster.inputs, strict=True)
    }
    nodes = {node.name: node for node in cluster.members}
    return list(map(Frame(call.build, nodes, given, _Handler(library)).value, cluster.results))


class _Handler:
    def __init__(self, library: Library, counter: Value | None = None) -> None:
        """It has a counter within a loop."""
        self._library, self._counter = library, counter
        self._exits: dict[str, Item] = {}

    def __call__(self, frame: Frame, node: Node) -> Sequence[Item] | None:
        if is_list_op(node):
            return translate_list_op(frame, node)
        if node.op in ("Enter", "NextIteration", "LoopCond"):
            return [frame.item(node.inputs[0])]
        if node.op == "Switch" and _op_of(frame, node.inputs[1]) == "LoopCond":
            return [None, frame.item(node.inputs[0])]
        if node.op in (*WHILES, "Exit") and self._counter:
            raise Unsupported("it holds another loop")
        if node.op in WHILES:
            parts = (function_of(node, name, self._library) for name in ("cond", "body"))
            test, step = (_Part(p.nodes, arguments_of(p), p.results, {}) for p in parts)
            return self._run(frame.build, list(map(frame.item, node.inputs)), test, step)
        if node.op == "Exit":
            return [self._exit(frame, node)]
        return self._step_of(frame, node) if node.op == "StridedSlice" else None

    def _exit(self, frame: Frame, node: Node) -> Item:
        if _op_of(frame, node.inputs[0]) != "Switch":
            raise Unsupported("it has a branch")
        merge, condition = frame.nodes[node.inputs[0].node].inputs
        if merge.node not in self._exits:
            switches = (
                n for n in frame.nodes.values() if n.op == "Switch" and n.inputs[1] == condition
            )
            merges = [frame.nodes[switch.inputs[0].node] for switch in switches]
            if not all(each.op == "Merge" and len(each.inputs) == 2 for each in merges):
                raise Unsupported("its frame is not as tf.while_loop makes one")
            edges = [
                sorted(each.inputs, key=lambda t: _op_of(frame, t) != "Enter") for each in merges
            ]
            variables, firsts = (
                [Tensor(each.name) for each in merges],
                [frame.item(e[0]) for e in edges],
            )
            test, step = (
                _Part(frame.nodes, variables, results, frame.given)
                for results in ([condition], [edge[1] for edge in edges])
            )
            lasts = self._run(frame.build, firsts, test, step)
            self._exits |= {each.name: last for each, last in zip(merges, lasts, strict=True)}
        return self._exits[merge.node]

    def _step_of(self, frame: Frame, node: Node) -> list[Value] | None:
        """x[:, step], where the step is the loop's counter."""
        if not self._counter or _op_of(frame, node.inputs[1]) != "Pack":
            return None
        starts = frame.nodes[node.inputs[1].node].inputs
        axis = len(starts) - 1
        names = "begin", "end", "shrink_axis", "ellipsis", "new_axis"
        masks = [node.attr(f"{name}_mask").i for name in names]
        last, strides = frame.item(starts[-1]), frame.known(node.inputs[3])
        if masks != [2**axis - 1, 2**axis - 1, 2**axis, 0, 0] or strides is None:
            return None
        if not isinstance(last, Value) or uncast(last) is not self._counter or set(strides) != {1}:
            return None
        return [frame.build.gather(frame.value(node.inputs[0]), self._counter, axis)]

    def _run(self, build: Builder, firsts: list[Item], test: _Part, step: _Part) -> list[Item]:
        def framed(part: _Part, items: Mapping[int, Item], counter: Value | None) -> Frame:
            given = {tensor: items.get(i) for i, tensor in enumerate(part.variables)}
            return Frame(
                build, part.nodes, {**part.given, **given}, _Handler(self._library, counter)
            )

        pairs = list(enumerate(zip(step.variables, step.results, strict=True)))
        items = {i: firsts[i] for i, (old, new) in pairs if step.origin(new) == old}
        fixed = framed(step, items, None)
        starts = {
            i: start.item()
            for i, (old, new) in pairs
            if _adds_one(step, fixed, old, new)
            if (start := known_of(firsts[i])) is not None and isinstance(start.tolist(), int)
        }
        steps, limit = _extent(framed(test, items, None), test, starts)
        build.require(minimum(steps, 1), 1, "it has no steps")
        loop, states, lists = Looping(build, steps), list[int](), list[int]()
        for i, first in enumerate(firsts):
            if i in starts:
                counter = build.cast(loop.counter, value_of(build, first).dtype)
                items[i] = build.apply("add", counter, starts[i]) if starts[i] else counter
            elif isinstance(first, Sequential) and i not in items:
                items[i] = first
                lists.append(i)
            elif i not in items:
                items[i] = loop.state(value_of(build, first))
                states.append(i)

        frame = framed(step, items, loop.counter)
        writes = [_write_of(frame.item(step.results[i]), loop, limit) for i in lists]
        nexts = [frame.value(step.results[i]) for i in states]
        kept = [item for item, is_each in writes if is_each or item not in nexts]
        lasts, sequences = loop.finish(nexts, kept, limit)
        items |= dict(zip(states, lasts, strict=True))
        for i, (item, is_each) in zip(lists, writes, strict=True):
            if item not in kept:
                whole = build.insert_axis(lasts[nexts.index(item)], 0)
            else:
                whole = sequences[kept.index(item)]
                whole = whole if is_each else build.slice(whole, 0, steps - 1, 1)
            items[i] = Sequential(whole.shape[0], whole)
        for i, start in starts.items():
            items[i] = None if limit else Folded(np.array(start + steps, object), items[i].dtype)
        return [items[i] for i in range(len(firsts))]


def _op_of(frame: Frame, tensor: Tensor) -> str:
    return frame.nodes[tensor.node].op if tensor.node in frame.nodes else ""


def _adds_one(step: _Part, fixed: Frame, old: Tensor, new: Tensor) -> bool:
    node = step.nodes.get(step.origin(new).node)
    if not node or node.op not in ("Add", "AddV2") or step.origin(node.inputs[0]) != old:
        return False
    addend = step.origin(node.inputs[1])
    is_fixed = addend in step.given or step.nodes[addend.node].op == "Const"
    return is_fixed and (known := fixed.known(addend)) is not None and known.tolist() == 1


def _extent(frame: Frame, test: _Part, starts: Mapping[int, int]) -> tuple[Size, Value | None]:
    """The number of steps, and a lower one if only the data gives that."""
    build, sizes, numbers = frame.build, list[Size](), list[Value]()
    counters = {test.variables[i]: start for i, start in starts.items()}
    pending = list(test.results)
    while pending:
        node = test.nodes.get(test.origin(pending.pop()).node)
        if node and node.op == "LogicalAnd":
            pending += node.inputs
            continue
        if not node or node.op != "Less" or test.origin(node.inputs[0]) not in counters:
            raise Unsupported("it does not end on a count")
        start, known = counters[test.origin(node.inputs[0])], frame.known(node.inputs[1])
        if known is None or known.ndim or is_late(known):
            numbers.append(build.apply("sub", Call(node, frame).scalar(1), start))
        else:
            count = known.item() - start
            sizes.append(count if is_never_negative(count) else maximum(count, 0))
    limits = (build.cast(build.apply("minimum", x, 2**31 - 1), DType.I32) for x in numbers)
    limit = reduce(partial(build.apply, "minimum"), limits) if numbers else None
    if not sizes:
        assert limit
        return build.measure(build.apply("maximum", limit, 0)), None
    return minimum(*sizes), limit


def _write_of(result: Item, loop: Looping, limit: Value | None) -> tuple[Value, bool]:
    """What a step sets in a list, and whether each step has a place of its own."""
    match result:
        case Sequential(length, _, (index, item)) if uncast(index) is loop.counter:
            loop.build.require(length, loop.steps, "a list is not as long as its loop")
            return item, True
        case Sequential(1, _, (index, item)) if number_of(index) == 0 and not limit:
            return item, False
    raise Unsupported("it fills a list in another way than a step at a time")
