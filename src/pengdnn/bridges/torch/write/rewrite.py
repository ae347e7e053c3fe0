"""Makes an FX graph in which a call to a program stands for each region."""

import operator
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Container
from typing import Any

import torch

from pengdnn.bridges.torch.model.tidying import tidy
from pengdnn.bridges.torch.partition.explanation import Explanation, Stay
from pengdnn.bridges.torch.partition.regions import Region, regions_of
from pengdnn.bridges.torch.run.programs import program_for
from pengdnn.bridges.torch.translate.analysis import Analysis, Node, handover_order, inverse
from pengdnn.bridges.torch.translate.items import CHECK, ITEM
from pengdnn.bridges.torch.translate.ops.call import op_name
from pengdnn.jit.llvm import CompileError
from pengdnn.log import verbose
from pengdnn.partition.roles import Role


class Plan:
    """For a functional ATen graph. What depends on `weights` alone is computed when they change."""

    def __init__(self, module: Any, weights: Container[Node]) -> None:
        tidy(module.graph)
        self.module, self._nodes = module, list(module.graph.nodes)
        stored = {node for node in self._nodes if node in weights or node.op == "get_attr"}
        self.analysis = Analysis(self._nodes, stored, measures=True)
        if self.analysis.reasons and any(node.target in (ITEM, CHECK) for node in self._nodes):
            self.analysis = Analysis(self._nodes, stored, measures=False)
        self.regions = regions_of(self.analysis)

    @property
    def explanation(self) -> Explanation:
        stays: dict[tuple[str, str], list[str]] = defaultdict(list)
        for node, reason in self.analysis.reasons.items():
            stays[op_name(node), reason].append(node.name)
        fused = [dict(Counter(map(_named, region.nodes)).most_common()) for region in self.regions]
        return Explanation(fused, [Stay(*key, nodes) for key, nodes in stays.items()])

    def function(self) -> Callable[..., Any]:
        """One that does what the graph does."""
        left = self.explanation.left
        for stay in left:
            verbose(str(stay))
        if left and not self.regions:
            warnings.warn(f"pengdnn: PyTorch runs all of a graph. {left[0]}", stacklevel=1)
        writer = _Writer(self.module, self.regions)
        for node in self._nodes:
            if self.analysis.roles[node] is Role.HOST:
                writer.write(node)
        function: Callable[..., Any] = torch.fx.GraphModule(writer.attributes, writer.graph).forward
        return function


def _named(node: Node) -> str:
    return op_name(node.args[0] if node.target is operator.getitem else node)


class _Writer:
    """Copies a node after what it needs: free nodes, and the regions that make its operands."""

    def __init__(self, module: Any, regions: list[Region]) -> None:
        self.graph, self.attributes = torch.fx.Graph(), dict[str, object]()
        self._module = module
        self._region_of = {node: region for region in regions for node in region.outputs}
        self._copies: dict[Node, Node] = {}

    def write(self, node: Node) -> Node:
        if node in self._copies:
            return self._copies[node]
        if node in self._region_of:
            self._call(self._region_of[node])
        else:
            if node.op == "get_attr":
                self.attributes[node.target] = operator.attrgetter(node.target)(self._module)
            self._copies[node] = self.graph.node_copy(node, self.write)
        return self._copies[node]

    def _call(self, region: Region) -> None:
        try:
            program = program_for(region.graph)
        except CompileError as failure:
            self._leave_to_pytorch(region, failure)
            return
        graph = self.graph
        arguments = list(map(self._handed_over, region.tensors))
        for node, axis in region.sizes:
            source = self.write(node)
            arguments.append(source if axis is None else graph.call_method("size", (source, axis)))
        name = f"program_{len(self.attributes)}"
        self.attributes[name] = program
        results = graph.call_function(operator.call, (graph.get_attr(name), *arguments))
        for index, node in enumerate(region.outputs):
            result = graph.call_function(operator.getitem, (results, index))
            self._copies[node] = self._permuted(result, inverse(handover_order(node)))

    def _leave_to_pytorch(self, region: Region, failure: CompileError) -> None:
        """Copies its nodes in the graph's order, as recursion would not reach down a long chain."""
        for node in region.outputs:
            del self._region_of[node]
        needed, pending = set[Node](), list(region.outputs)
        while pending:
            node = pending.pop()
            if node not in needed and node not in self._copies and node not in self._region_of:
                pending += node.all_input_nodes
            needed.add(node)
        for node in sorted(needed):
            self.write(node)
        warnings.warn(f"pengdnn: a region stays with PyTorch: {failure}", stacklevel=1)

    def _handed_over(self, node: Node) -> Node:
        if node.op != "call_function":
            return self.write(node)
        arranged = self._permuted(self.write(node), handover_order(node))
        return self.graph.call_method("contiguous", (arranged,))

    def _permuted(self, copy: Node, order: list[int]) -> Node:
        return copy if order == sorted(order) else self.graph.call_method("permute", (copy, *order))
