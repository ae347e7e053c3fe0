from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from pengdnn.bundle.manifest import is_bundle
from pengdnn.cli import drawing, output
from pengdnn.cli.bundles import explain_bundle
from pengdnn.cli.models import chosen_versions
from pengdnn.cli.options import AnyModel, Inputs
from pengdnn.errors import PengDNNError
from pengdnn.ir import Graph
from pengdnn.ir.printer import printed
from pengdnn.passes.pipeline import after_each, passes_for
from pengdnn.targets import host_target

if TYPE_CHECKING:
    from pengdnn.bridges.tensorflow.measure.profile import RegionCost
    from pengdnn.bridges.tensorflow.plan import Stay

_FIRST_FEW = 6
_Kind = TypeVar("_Kind", bound=Hashable)


def explain(
    model: AnyModel,
    inputs: Inputs = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the graph before and after.")
    ] = None,
    passes: Annotated[
        bool, typer.Option("--passes", help="Print each region's graph after every pass.")
    ] = False,
) -> None:
    """Show what would fuse and at what cost, what would stay with TensorFlow, and why.

    For a bundle, show its inputs, outputs, weights and targets.
    """
    (model,) = chosen_versions(model)
    output.check_writable(html, model)
    if is_bundle(model):
        if html or passes:
            raise PengDNNError("a bundle holds no graph; pass its source for --html or --passes")
        explain_bundle(model, inputs)
        return
    with output.progress() as progress:
        progress("Reading the model")
        from pengdnn.bridges.tensorflow.measure.profile import profile
        from pengdnn.bridges.tensorflow.model.saved_model import read_model
        from pengdnn.bridges.tensorflow.plan import Plan
        from pengdnn.bridges.tensorflow.requests import read_request

        source = read_model(model)
        given = read_request(inputs, source.signatures) if inputs else {}
        plan = Plan(source)
    fused = [region.ops for region in plan.regions]
    show_plan(fused, plan.stays, plan.nodes_before, plan.nodes_after, everything=True)
    if html:
        html.write_text(drawing.page(str(model), plan.outlines), encoding="utf-8")
    if passes:
        _show_passes([region.graph for region in plan.regions])
    if not plan.regions:
        return
    try:
        with output.progress() as progress:
            progress("Timing the regions")
            costs = profile(plan, given)
    except PengDNNError as error:
        if given:
            raise
        output.say(f"Regions were not timed: {error}")
        return
    output.say(f"For {'the given' if given else 'a made-up'} request:")
    _show_costs(fused, costs)


def _show_passes(graphs: Sequence[Graph]) -> None:
    for number, graph in enumerate(graphs, 1):
        previous = ""
        for name, result in after_each(graph, passes_for(host_target())):
            text = printed(result)
            output.say(f"Region {number}, after {name}:{' unchanged' * (text == previous)}")
            for line in text.splitlines() if text != previous else ():
                output.say(f"  {line}")
            previous = text


def _show_costs(fused: Sequence[Mapping[str, int]], costs: Mapping[int, "RegionCost"]) -> None:
    kinds = {
        i: (frozenset(fused[i].items()), c.flops_asked, c.flops_done) for i, c in costs.items()
    }
    output.table(
        ("Region", "Matmul MFLOP", "MFLOP saved", "Time, us"),
        [
            (
                ", ".join(str(i + 1) for i in alike),
                f"{done / 1e6:,.2f}",
                f"{(asked - done) / 1e6:,.2f}",
                f"{fmean(costs[i].microseconds for i in alike):,.0f}",
            )
            for (_, asked, done), alike in _grouped(kinds).items()
        ],
    )


def _grouped(kinds: Mapping[int, _Kind]) -> dict[_Kind, list[int]]:
    """Regions that are alike share a line. Keras exports every model under two signatures."""
    groups = defaultdict(list)
    for index in sorted(kinds):
        groups[kinds[index]].append(index)
    return groups


def show_plan(
    fused: Sequence[Mapping[str, int]],
    stays: Sequence["Stay"],
    nodes_before: int,
    nodes_after: int,
    everything: bool,
) -> None:
    shown = None if everything else _FIRST_FEW
    regions = f"{len(fused)} fused region{'' if len(fused) == 1 else 's'}"
    output.say(f"{nodes_before} nodes become {nodes_after}, with {regions}.")
    groups = _grouped({i: frozenset(ops.items()) for i, ops in enumerate(fused)}).values()
    for alike in sorted(groups, key=lambda alike: -sum(fused[alike[0]].values()))[:shown]:
        first, *others = (i + 1 for i in alike)
        same = f" (likewise {output.listed('region', others)})" if others else ""
        output.say(f"Region {first}: {output.counted(fused[alike[0]])}{same}")
    if stays:
        output.say("Left to TensorFlow:")
        rows = [(len(s.nodes), s.op, s.reason, s.nodes[0]) for s in stays[:shown]]
        output.table(("Nodes", "Op", "Reason", "First node"), rows)
    if shown and max(len(groups), len(stays)) > shown:
        output.say("`pengdnn explain` lists the rest.")
