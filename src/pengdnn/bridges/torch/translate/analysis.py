"""Tries to translate every node of a functional ATen graph, to learn what can be done with it."""

import inspect
import operator
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch

from pengdnn.bridges.torch.model.tensors import (
    dtype_of,
    memory_order,
    shape_of,
    size_of,
    strides_of,
)
from pengdnn.bridges.torch.translate import items
from pengdnn.bridges.torch.translate.chains import chains, holds_floats, is_sum
from pengdnn.bridges.torch.translate.ops import TRANSLATORS, Call
from pengdnn.bridges.torch.translate.ops.call import op_name
from pengdnn.bridges.torch.translate.stairs import stairs_of
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.builder import is_constant
from pengdnn.jit.dtypes import HALVES, DType
from pengdnn.jit.size import Atom, Size, symbol, symbols_in
from pengdnn.partition.roles import Role, Verdicts
from pengdnn.partition.steps import OTHER_BITS, has_the_hosts_bits

Node: TypeAlias = Any

# Translators never see these arguments: the traced result's type, device and strides show them.
_SETTLED = ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking")


class Translation:
    """The values of nodes in one neutral graph. A node that it has not translated is an input."""

    def __init__(self, analysis: "Analysis") -> None:
        self.build = Builder()
        self.inputs: list[Node] = []
        self.sizes: list[Size] = []
        """The sizes that ops took as arguments."""
        self.results: dict[Node, Sequence[Value]] = {}
        self.measured: set[Atom] = set()
        self._weights, self._exact, self._stairs = analysis.weights, analysis.exact, analysis.stairs

    def value(self, node: Node) -> Value:
        if node not in self.results:
            self.results[node] = [self._input(node)]
            self.inputs.append(node)
        return self.results[node][0]

    def add(self, node: Node) -> None:
        """Translates a node whose operands have been added or are inputs. Raises Unsupported."""
        if node.target is operator.getitem:
            source, index = node.args
            if index >= len(self.results.get(source, ())):
                raise Unsupported("there is no kernel for this result")
            self.results[node] = [self.results[source][index]]
            return
        if node.target in (items.ITEM, items.CHECK):
            self._add_size(node)
            return
        translator = TRANSLATORS.get(op_name(node))
        if stairs := self._stairs.get(node):
            translator = lambda call, level: stairs.climbed(call, self.value(stairs.source), level)  # noqa: E731
        if translator is None:
            raise Unsupported("there is no kernel for this op")
        named = {name: value for name, value in node.kwargs.items() if name not in _SETTLED}
        arguments, keywords = torch.fx.map_arg((node.args, named), self._argument)
        traced = node.meta["val"]
        with self.build.operation(_label(node), is_exact=node in self._exact):
            results = _called(translator, Call(node, self.build), *arguments, **keywords)
            self.results[node] = list(
                map(
                    self._as_traced,
                    [results] if isinstance(results, Value) else results,
                    traced if isinstance(traced, tuple | list) else [traced],
                )
            )

    def _add_size(self, node: Node) -> None:
        with self.build.operation(_label(node), is_exact=False):
            if node.target is items.CHECK:
                self.sizes += items.check(self.build, node)
            else:
                items.measure(self.build, node, self.value(node.args[0]))
                self.measured.update(symbols_in(size_of(node.meta["val"])))
        self.results[node] = []

    def _argument(self, node: Node) -> Value | Size:
        traced = node.meta.get("val")
        if not isinstance(traced, int | torch.SymInt):
            return self.value(node)
        self.sizes.append(size_of(traced))
        return self.sizes[-1]

    def _input(self, node: Node) -> Value:
        traced = node.meta.get("val")
        dtype, shape = dtype_of(traced), shape_of(traced)
        if node.op == "call_function":
            order = handover_order(node)
            handed = self.build.input(node.name, dtype, tuple(shape[axis] for axis in order))
            return self.build.transpose(handed, inverse(order))
        strides = strides_of(traced)
        bound = strides and tuple(
            stride if isinstance(stride, int) else symbol(f"{node.name}.stride.{axis}")
            for axis, stride in enumerate(strides)
        )
        is_weight = node in self._weights and memory_order(traced) is not None
        return self.build.input(node.name, dtype, shape, is_weight, bound)

    def _as_traced(self, value: Value, traced: Any) -> Value:
        dtype = dtype_of(traced)
        if value.dtype is DType.F32 and dtype in HALVES:
            value = self.build.cast(value, dtype)
        if value.dtype is not dtype:
            raise Unsupported(f"no kernel gives {traced.dtype}")
        return self.build.assume(value, shape_of(traced), "the result has another size")


class Analysis(Verdicts[Node]):
    def __init__(
        self, nodes: Sequence[Node], weights: Container[Node], measures: bool, has_host: bool = True
    ) -> None:
        """With `measures`, a region finds sizes in the data, which PyTorch's nodes cannot use."""
        super().__init__(has_host)
        self.weights, self._measures = weights, measures
        self.stairs = {node: stairs for node in nodes if (stairs := stairs_of(node))}
        self.origins: dict[Atom, tuple[Node, int | None]] = {}
        """For each symbol, the first node of PyTorch's that gives it: as an integer, or an axis."""
        self.exact = chains(nodes, self.stairs)
        """The nodes that lead to a step."""
        self._hosts_chains: set[Node] = set()
        self._trial = Translation(self)
        for node in nodes:
            if not self.judge(node, partial(self._examine, node)):
                self._trial.results.pop(node, None)
            if self.roles[node] is Role.HOST:
                if node.op == "call_function" and node in self.exact and not is_sum(node):
                    self._hosts_chains.add(node)
                for atom, axis in _symbols_of(node):
                    self.origins.setdefault(atom, (node, axis))

    def _examine(self, node: Node) -> Role:
        if node.op != "call_function" or self._is_part_of_the_hosts(node):
            return Role.HOST
        if self._measures and node.target in (items.ITEM, items.CHECK):
            self._trial.add(node)
            return Role.FUSIBLE
        if node.meta.get("unbacked_bindings") or node.target is items.CHECK:
            raise Unsupported("a size or number depends on a tensor's elements")
        if is_size(node) and not node.is_impure():
            return Role.FREE
        self._trial.add(node)
        self._check_results(node)
        if node in self.exact and not is_sum(node):
            self._check_bits(node)
        return Role.FREE if self._is_free(node) else Role.FUSIBLE

    def _is_part_of_the_hosts(self, node: Node) -> bool:
        return node.target is operator.getitem and self.roles[node.args[0]] is Role.HOST

    def _check_results(self, node: Node) -> None:
        count = len(self._trial.results[node])
        if isinstance(node.meta["val"], tuple | list) and any(
            user.target is not operator.getitem or user.args[1] >= count for user in node.users
        ):
            raise Unsupported("a result without a kernel is used")

    def _check_bits(self, node: Node) -> None:
        """A node before a step stays unless we compute PyTorch's very bits.

        Once one stays, so does the rest of its chain: it may give denormals, which we take for 0.
        """
        results = self._trial.results
        operands = {value for each in node.all_input_nodes for value in results.get(each, ())}
        if (
            _is_approximated(node)
            or not has_the_hosts_bits(results[node], operands)
            or self._hosts_chains.intersection(filter(holds_floats, node.all_input_nodes))
        ) and self.leaves_in_doubt(node):
            raise Unsupported(OTHER_BITS)

    def _is_free(self, node: Node) -> bool:
        """An op with several results is free too: the nodes that pick them stand for its work.

        As views are free, a region's outputs are dense and never share memory. The host makes the
        views that it needs of them, and so they alias just as they do in eager mode.
        """
        traced = node.meta["val"]
        if _is_view(node) or isinstance(traced, tuple | list) or memory_order(traced) is None:
            return True
        (value,) = self._trial.results[node]
        return value.is_static or is_constant(value)


def handover_order(node: Node) -> list[int]:
    """The order of axes in which a computed tensor enters or leaves a program, row-major.

    Only the graph's inputs are taken with their strides. For the results of some of PyTorch's ops,
    tracing predicts other strides than the op gives.
    """
    traced = node.meta["val"]
    return memory_order(traced) or list(range(traced.ndim))


def inverse(order: list[int]) -> list[int]:
    return list(map(order.index, sorted(order)))


def is_size(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.SymInt | torch.SymBool | torch.SymFloat | int)


def _is_approximated(node: Node) -> bool:
    """One rounding would do for a square root, but PyTorch's comes from MKL, which may be off."""
    name = op_name(node)
    return name == "sqrt" or (name == "pow.Tensor_Scalar" and node.args[1] == 0.5)


def _is_view(node: Node) -> bool:
    op = (node.args[0] if node.target is operator.getitem else node).target
    return bool(op.is_view) or op is torch.ops.aten._unsafe_view.default


def _symbols_of(node: Node) -> Iterator[tuple[Atom, int | None]]:
    traced = node.meta.get("val")
    is_tensor = isinstance(traced, torch.Tensor) and not traced.is_nested
    for axis, size in enumerate(traced.shape) if is_tensor else [(None, traced)]:
        if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
            yield Atom(size.node.expr.name), axis


def _called(translator: Callable[..., Any], *arguments: object, **keywords: object) -> Any:
    try:
        inspect.signature(translator).bind(*arguments, **keywords)
    except TypeError as misfit:
        raise Unsupported(f"its kernel {misfit}") from None
    return translator(*arguments, **keywords)


def _label(node: Node) -> str:
    """What the error for a bad id calls the node: its module, where tracing has kept that."""
    modules = list(node.meta.get("nn_module_stack", {}).values())
    return f"{op_name(node)} {modules[-1][0] if modules else node.name!r}"
