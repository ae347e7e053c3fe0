from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pengdnn.cli import drawing, output
from pengdnn.cli.options import Inputs, Model
from pengdnn.errors import PengDNNError

if TYPE_CHECKING:
    from pengdnn.bridges.tensorflow.plan import Stay

_FIRST_FEW = 6


def explain(
    model: Model,
    inputs: Inputs = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the graph before and after.")
    ] = None,
) -> None:
    """Show what would fuse and at what cost, what would stay with TensorFlow, and why."""
    from pengdnn.bridges.tensorflow.plan import Plan
    from pengdnn.bridges.tensorflow.profile import profile
    from pengdnn.bridges.tensorflow.requests import read_request
    from pengdnn.bridges.tensorflow.saved_model import read_model

    output.check_writable(html, model)
    source = read_model(model)
    given = read_request(inputs, source.signatures) if inputs else {}
    plan = Plan(source)
    fused = [region.ops for region in plan.regions]
    show_plan(fused, plan.stays, plan.nodes_before, plan.nodes_after, everything=True)
    if html:
        html.write_text(drawing.page(str(model), plan.outlines), encoding="utf-8")
    if not plan.regions:
        return
    try:
        costs = profile(plan, given)
    except PengDNNError as error:
        if given:
            raise
        output.say(f"Regions were not timed: {error}")
        return
    output.say(f"For {'the given' if given else 'a made-up'} request:")
    output.table(
        ("Region", "Matmul MFLOP", "MFLOP saved", "Time, us"),
        [
            (
                i + 1,
                f"{c.flops_done / 1e6:,.2f}",
                f"{(c.flops_asked - c.flops_done) / 1e6:,.2f}",
                f"{c.microseconds:,.0f}",
            )
            for i, c in sorted(costs.items())
        ],
    )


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
    by_size = sorted(enumerate(fused, 1), key=lambda region: -sum(region[1].values()))
    for number, ops in by_size[:shown]:
        output.say(f"Region {number}: {output.counted(ops)}")
    if stays:
        output.say("Left to TensorFlow:")
        rows = [(len(s.nodes), s.op, s.reason, s.nodes[0]) for s in stays[:shown]]
        output.table(("Nodes", "Op", "Reason", "First node"), rows)
    if shown and max(len(fused), len(stays)) > shown:
        output.say("`pengdnn explain` lists the rest.")
