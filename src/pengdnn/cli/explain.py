from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from pengdnn.cli import output
from pengdnn.cli.options import Model

if TYPE_CHECKING:
    from pengdnn.bridges.tensorflow.plan import Stay

_FIRST_FEW = 6


def explain(model: Model) -> None:
    """Show what would fuse, what would stay with TensorFlow, and why."""
    from pengdnn.bridges.tensorflow.plan import Plan
    from pengdnn.bridges.tensorflow.saved_model import read_model

    plan = Plan(read_model(model))
    fused = [region.ops for region in plan.regions]
    show_plan(fused, plan.stays, plan.nodes_before, plan.nodes_after, everything=True)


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
