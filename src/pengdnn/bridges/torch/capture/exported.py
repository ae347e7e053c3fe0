"""The graphs that serve a module's calls: one, unless it takes another path at a size of 1."""

import logging
import operator
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from pengdnn.bridges.torch.capture.traces import Shapes, Trace, tensors_in, with_shapes
from pengdnn.bridges.torch.write.rewrite import Plan
from pengdnn.errors import PengDNNError
from pengdnn.log import verbose


class Exported:
    def __init__(self, trace: Trace) -> None:
        program = trace.functional()
        signature = program.graph_signature
        if any(output.kind is not OutputKind.USER_OUTPUT for output in signature.output_specs):
            raise PengDNNError(
                "the module writes to its inputs or buffers. If it is a batch norm that does, "
                'call module.eval() first; otherwise use torch.compile(backend="pengdnn")'
            )

        state, graph = program.state_dict | program.constants, program.graph
        self.weights: dict[Any, Any] = {}
        self.names: dict[Any, str] = {}
        for node, spec in zip(
            graph.find_nodes(op="placeholder"), signature.input_specs, strict=True
        ):
            if spec.kind is not InputKind.USER_INPUT:
                self.weights[node], self.names[node] = state[spec.target], spec.target
            elif not isinstance(node.meta.get("val"), torch.Tensor):
                graph.erase_node(node)  # A constant, which tracing has written into the graph.
        versioned = {
            node
            for node, weight in self.weights.items()
            if isinstance(weight, torch.Tensor) and not weight.is_inference()
        }
        self.plan, self.results = Plan(program.graph_module, versioned), program.call_spec.out_spec
        self.traces = [trace]
        """Its own, and others of the same computation."""
        self._assemble = (
            operator.itemgetter(0) if self.results.is_leaf() else self.results.unflatten
        )

    def holds_for(self, shapes: Shapes) -> bool:
        return any(trace.holds_for(shapes) for trace in self.traces)

    def fits(self, tensors: Sequence[Any]) -> bool:
        pairs = zip(tensors, self.traces[0].inputs, strict=True)
        is_alike = all((a.dtype, a.device) == (b.dtype, b.device) for a, b in pairs)
        return is_alike and self.holds_for([tuple(tensor.shape) for tensor in tensors])

    def compile(self) -> None:
        self._function = partial(self.plan.function(), *self.weights.values())

    def run(self, tensors: Sequence[Any]) -> Any:
        """The tensors must be row-major, with sizes for which the export holds."""
        return self._assemble(self._function(*tensors))


def exports_of(module: Any, examples: tuple[Any, ...], axes: Collection[int]) -> list[Exported]:
    def attempt(shapes: Shapes) -> Trace | None:
        logging.disable(logging.ERROR)
        try:
            return Trace(module, with_shapes(examples, shapes), axes)
        except Exception as error:  # The module's own, of any kind. Eager mode will raise it again.
            verbose(f"the module cannot be traced for the shapes {shapes}: {error}")
            return None
        finally:
            logging.disable(logging.NOTSET)

    own = [tuple(tensor.shape) for tensor in tensors_in(examples)]
    general = next(filter(None, map(attempt, _with_more_rows(own) if 0 in axes else ())), None)
    exports = [Exported(general or Trace(module, with_shapes(examples, own), axes))]
    first = exports[0].traces[0]
    for shapes in *first.with_ones(), own:
        if any(export.holds_for(shapes) for export in exports):
            continue
        trace = (
            Trace(module, with_shapes(examples, own), axes) if shapes is own else attempt(shapes)
        )
        if trace and first.also_computes(trace):
            exports[0].traces.append(trace)
        elif trace:
            exports.append(Exported(trace))
    return exports


def _with_more_rows(shapes: Shapes) -> Iterator[Shapes]:
    """A size of 1 would be traced as a constant. Offsets have a row more, lengths a multiple."""
    if any(shape[:1] in ((0,), (1,)) for shape in shapes):
        for times, more in (1, 0), (1, 1), (2, 0):
            yield [(max(s[0] * times + more, 2), *s[1:]) if s else s for s in shapes]
