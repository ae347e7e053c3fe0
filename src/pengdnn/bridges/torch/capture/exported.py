"""One `torch.export` of a module, compiled, with the conditions under which it holds."""

import operator
import warnings
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from pengdnn.bridges.torch.write.rewrite import fused
from pengdnn.errors import PengDNNError


class Exported:
    def __init__(self, module: Any, arguments: tuple[Any, ...], axes: Collection[int]) -> None:
        """Sizes along `axes` stay symbolic where the module allows it, unless they are 1."""
        program = _functional_aten(module, arguments, axes)
        signature = program.graph_signature
        if any(output.kind is not OutputKind.USER_OUTPUT for output in signature.output_specs):
            raise PengDNNError(
                "the module writes to its inputs or buffers. If it is a batch norm that does, "
                'call module.eval() first; otherwise use torch.compile(backend="pengdnn")'
            )

        state, graph = program.state_dict | program.constants, program.graph
        weights, self._traced = {}, []
        for node, spec in zip(
            graph.find_nodes(op="placeholder"), signature.input_specs, strict=True
        ):
            if spec.kind is not InputKind.USER_INPUT:
                weights[node] = state[spec.target]
            elif isinstance(node.meta.get("val"), torch.Tensor):
                self._traced.append(node.meta["val"])
            else:  # A constant, which tracing has written into the graph.
                graph.erase_node(node)
        self._guard = _guard_of([size for tensor in self._traced for size in tensor.shape])
        versioned = {
            node
            for node, weight in weights.items()
            if isinstance(weight, torch.Tensor) and not weight.is_inference()
        }
        self._function = partial(fused(program.graph_module, versioned), *weights.values())
        results = program.call_spec.out_spec
        self._assemble = operator.itemgetter(0) if results.is_leaf() else results.unflatten

    def fits(self, tensors: Sequence[Any]) -> bool:
        return all(
            (given.dtype, given.device, given.ndim) == (traced.dtype, traced.device, traced.ndim)
            for given, traced in zip(tensors, self._traced, strict=True)
        ) and self._guard([size for tensor in tensors for size in tensor.shape])

    def run(self, tensors: Sequence[Any]) -> Any:
        """The tensors must be row-major, with sizes for which the export holds."""
        return self._assemble(self._function(*tensors))


def _functional_aten(module: Any, arguments: tuple[Any, ...], axes: Collection[int]) -> Any:
    """Exports to the ops that `torch.compile` gives us, so one set of translators serves both."""
    dynamic = torch.export.ShapesCollection()
    for tensor in pytree.tree_leaves(arguments):
        if isinstance(tensor, torch.Tensor):
            free = (axis for axis in axes if axis < tensor.ndim and tensor.shape[axis] > 1)
            dynamic[tensor] = dict.fromkeys(free, torch.export.Dim.AUTO)
    program = torch.export.export(module, arguments, dynamic_shapes=dynamic)
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    table = torch.export.default_decompositions()
    rules = {op: rule for op, rule in table.items() if op.has_kernel_for_dispatch_key(composite)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # About PyTorch's own code.
        return program.run_decompositions(rules)


def _guard_of(traced: list[Any]) -> Callable[[list[int]], bool]:
    """Whether sizes are ones for which tracing would have given the same graph."""
    shapes = next((size.node.shape_env for size in traced if isinstance(size, torch.SymInt)), None)
    if shapes is None:
        return partial(operator.eq, traced)
    condition = shapes.produce_guards_expression(traced, ignore_static=False) or "True"
    return partial(shapes.evaluate_guards_expression, compile(condition, "<guards>", "eval"))
