"""What each region costs for one request: its arithmetic, and its time in the executor's trace."""

import statistics
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from pengdnn.bridges.tensorflow import op_library
from pengdnn.bridges.tensorflow.check.samples import sample_request
from pengdnn.bridges.tensorflow.model.body import Tensor
from pengdnn.bridges.tensorflow.model.limits import bounded_chains
from pengdnn.bridges.tensorflow.model.saved_model import (
    dense_inputs,
    link_with_protobuf,
    read_model,
)
from pengdnn.bridges.tensorflow.model.serving import Server, first_line
from pengdnn.bridges.tensorflow.partition.regions import Region
from pengdnn.bridges.tensorflow.plan import Plan
from pengdnn.compiler import compile_graph
from pengdnn.errors import PengDNNError
from pengdnn.passes.pipeline import simplified
from pengdnn.requests.fitting import Request
from pengdnn.targets import host_target

_TRACED_RUNS = 21


@dataclass(frozen=True)
class RegionCost:
    flops_asked: int
    flops_done: int
    microseconds: float


@bounded_chains()
def profile(plan: Plan, given: Mapping[str, Request]) -> dict[int, RegionCost]:
    """Each region's cost, by its position in the plan, under the first signature that runs it."""
    op_library.register()
    model = plan.apply([[compile_graph(region.graph, host_target())] for region in plan.regions])
    costs: dict[int, RegionCost] = {}
    with tempfile.TemporaryDirectory() as folder:
        link_with_protobuf(model, Path(folder))
        with Server(Path(folder)) as server:
            for name in (name for name in given or model.signatures if name in plan.signatures):
                signature = model.signatures[name]
                request = given.get(name) or sample_request(
                    server.run, name, signature, plan.id_limits
                )
                times = _median_times(server, name, request)
                for index, region in enumerate(plan.regions):
                    if name in region.signatures and index not in costs:
                        time = times.get(plan.places[index].node.name.rpartition("/")[2], 0.0)
                        costs[index] = RegionCost(*_flops(plan, region, name, request), time)
    return costs


def request_flops(folder: Path, signature: str, request: Request) -> int:
    """What the optimized model's products take for a request."""
    plan = Plan(read_model(folder))
    regions = (region for region in plan.regions if signature in region.signatures)
    return sum(_flops(plan, region, signature, request)[1] for region in regions)


def _flops(plan: Plan, region: Region, signature: str, request: Request) -> tuple[int, int]:
    inputs = dense_inputs(plan.model.signatures[signature])
    shapes = {Tensor.parse(inputs[key].name).node: array.shape for key, array in request.items()}
    sizes = {
        atom: shapes[node][axis] for atom, (node, axis) in region.sizes.items() if node in shapes
    }
    batch = max((shape[0] for shape in shapes.values() if shape), default=1)
    asked, done = region.graph, simplified(region.graph)
    return 2 * asked.multiply_adds(sizes, batch), 2 * done.multiply_adds(sizes, batch)


def _median_times(server: Server, signature: str, request: Request) -> dict[str, float]:
    """Times by the last part of a node's name, since inlining puts the callers' names in front."""
    samples = defaultdict(list)
    try:
        for _ in range(_TRACED_RUNS):
            for node in server.trace(signature, request):
                nanoseconds = node.op_end_rel_nanos - node.op_start_rel_nanos
                samples[node.node_name.rpartition("/")[2]].append(nanoseconds / 1e3)
    except tf.errors.OpError as error:
        raise PengDNNError(f"the model rejects the request: {first_line(error)}") from error
    return {name: statistics.median(times) for name, times in samples.items()}
