"""One `torch.export` of a module, and the sizes for which it holds."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any
from unittest.mock import patch

import torch
from torch.export.graph_signature import InputKind
from torch.fx.experimental import _config as shapes_config
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, ShapeEnv
from torch.utils import _pytree as pytree

from pengdnn.bridges.torch.capture.dynamo import ignore_causality
from pengdnn.bridges.torch.capture.packing import traceable_recurrence
from pengdnn.bridges.torch.model.resampling import export_rules
from pengdnn.bridges.torch.translate.ops.call import op_name

Shapes = list[tuple[int, ...]]

_WITHOUT_LOOKING_AT_MASKS = patch.object(
    torch.nn.modules.transformer, "_detect_is_causal_mask", ignore_causality
)
_BRANCHES_ON_DATA = (
    "pengdnn: the module branches on a tensor's values, at the line above, so no one trace "
    'serves every call. Use torch.where there, or torch.compile(backend="pengdnn").'
)
# Tracing leaves these out where they change nothing.
_MAY_BE_IDLE = "contiguous", "clone", "alias", "slice.Tensor", "expand", "view", "reshape"


class Trace:
    def __init__(self, module: Any, arguments: tuple[Any, ...], axes: Collection[int]) -> None:
        """Sizes along `axes` stay symbolic where the module allows it, unless they are 1 here."""
        dynamic = torch.export.ShapesCollection()
        for tensor in tensors_in(arguments):
            free = (axis for axis in axes if axis < tensor.ndim and tensor.shape[axis] > 1)
            dynamic[tensor] = dict.fromkeys(free, torch.export.Dim.AUTO)
        try:
            with _for_all_sizes(), traceable_recurrence(module), _WITHOUT_LOOKING_AT_MASKS:
                self._program = torch.export.export(module, arguments, dynamic_shapes=dynamic)
        except GuardOnDataDependentSymNode as error:
            error.add_note(_BRANCHES_ON_DATA)
            raise
        specs, graph = self._program.graph_signature.input_specs, self._program.graph
        pairs = zip(graph.find_nodes(op="placeholder"), specs, strict=True)
        self.inputs = tensors_in(
            [n.meta.get("val") for n, s in pairs if s.kind is InputKind.USER_INPUT]
        )
        self.shapes: Shapes = [tuple(tensor.shape) for tensor in tensors_in(arguments)]

    def functional(self) -> Any:
        """In the ops that `torch.compile` gives us, so one set of translators serves both."""
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        table = torch.export.default_decompositions()
        rules = {
            op: rule for op, rule in table.items() if op.has_kernel_for_dispatch_key(composite)
        }
        with _for_all_sizes(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # PyTorch's own code.
            return self._program.run_decompositions(rules | export_rules())

    def holds_for(self, shapes: Shapes) -> bool:
        """Whether tracing would have given the same graph. Ask only once no guard is to come."""
        ranks = list(map(len, shapes)) == list(map(len, self.shapes))
        return ranks and self._guard([size for shape in shapes for size in shape])

    def with_ones(self) -> Iterator[Shapes]:
        """Its shapes with one of the free sizes set to 1, and then with all that it refuses so."""
        refused: dict[Any, int] = {}
        groups: dict[tuple[int, int], dict[Any, int]] = {}
        for tensor, shape in zip(self.inputs, self.shapes, strict=True):
            for axis, size in enumerate(shape):
                groups.setdefault((axis, size), {}).update(_solved(tensor.shape[axis], 1))
        for values in groups.values():
            if not self.holds_for(self._shapes_at(values)):
                refused = values | refused
                yield self._shapes_at(values)
        yield self._shapes_at(refused)

    def also_computes(self, other: "Trace") -> bool:
        """Whether the module did the same there as here.

        PyTorch sets a size of 1 apart whenever it asks if a tensor is contiguous, which changes no
        value. A module that itself takes another path leaves another graph.
        """
        values: dict[Any, int] = {}
        for tensor, shape in zip(self.inputs, other.shapes, strict=True):
            for size, number in zip(tensor.shape, shape, strict=True):
                values |= _solved(size, number)
        is_possible = self._shapes_at(values) == other.shapes
        return is_possible and self._steps(values) == other._steps({})

    @cached_property
    def condition(self) -> str:
        """In Python, of L['t0'] and so on: all the inputs' sizes in a row."""
        sizes = [size for tensor in self.inputs for size in tensor.shape]
        shapes = next((s.node.shape_env for s in sizes if isinstance(s, torch.SymInt)), None)
        if shapes is None:
            return " and ".join(["True", *(f"L['t{i}'] == {n}" for i, n in enumerate(sizes))])
        return str(shapes.produce_guards_expression(sizes, ignore_static=False) or True)

    @cached_property
    def _guard(self) -> Callable[[list[int]], bool]:
        return partial(ShapeEnv().evaluate_guards_expression, compile(self.condition, "", "eval"))

    def _shapes_at(self, values: Mapping[Any, int]) -> Shapes:
        return [tuple(_at(size, values) for size in tensor.shape) for tensor in self.inputs]

    def _steps(self, values: Mapping[Any, int]) -> list[object]:
        """Each op that makes tensors, with its arguments and its results' shapes."""
        names: dict[Any, object] = {}
        steps: list[object] = []

        def shapes(node: Any) -> list[object]:
            return [[_at(n, values) for n in x.shape] for x in tensors_in(node.meta.get("val"))]

        for node in self._program.graph.nodes:
            if node.op != "output" and not tensors_in(node.meta.get("val")):
                names[node] = _at(node.meta.get("val"), values)
            elif _is_only_written(node) or (
                op_name(node) in _MAY_BE_IDLE and shapes(node) == shapes(node.args[0])
            ):
                names[node] = names[node.args[0]]
            else:
                names[node] = f"tensor {len(steps)}"
                arguments = torch.fx.map_arg((node.args, node.kwargs), names.__getitem__)
                steps.append((node.target, repr(arguments), shapes(node)))
        # A constant that the module made may rest on a size.
        made = (x for x in self._program.constants.values() if isinstance(x, torch.Tensor))
        return [*steps, *(x.detach().flatten().view(torch.uint8).numpy().tobytes() for x in made)]


def tensors_in(arguments: object) -> list[Any]:
    return [leaf for leaf in pytree.tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]


def with_shapes(arguments: tuple[Any, ...], shapes: Sequence[tuple[int, ...]]) -> Any:
    """Stand-ins: tracing reads no element."""
    remaining = iter(shapes)
    return pytree.tree_map_only(torch.Tensor, lambda x: x.new_zeros(next(remaining)), arguments)


def _is_only_written(node: Any) -> bool:
    """`x[ids] = y` drops y's leading axes of size 1."""
    writes = [user.args[2:3] == (node,) and op_name(user) == "index_put_" for user in node.users]
    if op_name(node) != "view" or not writes or not all(writes):
        return False
    old, new = (str(list(each.meta["val"].shape)).strip("[]") for each in (node.args[0], node))
    return old == f"1, {new}"


def _for_all_sizes() -> Any:
    """Otherwise 0 and 1 are always set apart."""
    return shapes_config.patch(backed_size_oblivious=True)


def _solved(size: Any, number: int) -> dict[Any, int]:
    """If the size is a symbol plus a constant: the symbol's value at which it is that number."""
    if not isinstance(size, torch.SymInt):
        return {}
    offset, rest = size.node.expr.as_coeff_Add()
    return {rest: number - int(offset)} if rest.is_Symbol else {}


def _at(size: Any, values: Mapping[Any, int]) -> Any:
    """Other symbols are as traced."""
    if not isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool):
        return size
    traced = size.node.shape_env.backed_var_to_val
    result = size.node.expr.subs({symbol: values.get(symbol, n) for symbol, n in traced.items()})
    return size.node.pytype(result) if not result.free_symbols else "from the data"
