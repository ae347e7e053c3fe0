"""Every pass, in the order in which they run. A pass takes a graph and gives an equivalent one."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from pengdnn.ir import Graph
from pengdnn.ir.late import without_idle_measures
from pengdnn.ir.value import Malformed
from pengdnn.ir.verifier import verify
from pengdnn.passes.attention import as_attention
from pengdnn.passes.axes import AXES
from pengdnn.passes.canonical import CANONICAL, reshape_before_matmul
from pengdnn.passes.centres import with_exact_centres
from pengdnn.passes.fusion import fuse
from pengdnn.passes.guarded import masks_as_selects
from pengdnn.passes.idioms import IDIOMS
from pengdnn.passes.layouts import layout_rules
from pengdnn.passes.loops import with_compiled_steps
from pengdnn.passes.padding import without_padding
from pengdnn.passes.picks import with_early_picks
from pengdnn.passes.pools import with_pooled_lookups
from pengdnn.passes.ranking import rank_while_multiplying
from pengdnn.passes.readings import with_encoding_readers
from pengdnn.passes.rectified import skip_zeros_after_relu
from pengdnn.passes.rewriting import Rule, rewrite_graph
from pengdnn.passes.savings import SAVINGS
from pengdnn.passes.siblings import merge_siblings
from pengdnn.passes.unify import unify_sizes
from pengdnn.passes.wide_copies import with_wide_copies
from pengdnn.targets import Target

Pass = Callable[[Graph], Graph]


def _rules(*rules: Rule) -> Pass:
    return partial(rewrite_graph, rules=rules)


SIMPLIFYING: dict[str, Pass] = {
    "pooled lookups": with_pooled_lookups,
    "idle measures": without_idle_measures,
    "encoding readers": with_encoding_readers,
    "unify sizes": unify_sizes,
    "exact centres": with_exact_centres,
    "plain axes": _rules(*AXES),
    "savings and idioms": _rules(reshape_before_matmul, *SAVINGS, *IDIOMS),
    "canonical forms": _rules(*CANONICAL),
}
"""The passes that need no target. They fuse nothing, so each function is still its own value."""


def passes_for(target: Target) -> dict[str, Pass]:
    fusing: dict[str, Pass] = {
        "fusion": fuse,
        "sibling products": partial(merge_siblings, target=target),
    }
    layouts = {"layouts": _rules(*layout_rules(target))}
    of_a_step = partial(after_all, passes=SIMPLIFYING | fusing | layouts)
    return {
        **SIMPLIFYING,
        "attention": _rules(as_attention, masks_as_selects),
        "early picks": with_early_picks,
        **fusing,
        "loops": partial(with_compiled_steps, passes=of_a_step),
        **layouts,
        "ranked products": _rules(rank_while_multiplying),
        "zeros after ReLU": _rules(partial(skip_zeros_after_relu, target=target)),
        "wide copies": with_wide_copies,
        "padding": without_padding,
    }


def after_each(graph: Graph, passes: Mapping[str, Pass]) -> Iterator[tuple[str, Graph]]:
    """The graph as it was built and after each pass. With PENGDNN_VERIFY, each is verified."""
    for name, run in {"building": _unchanged, **passes}.items():
        graph = run(graph)
        if os.environ.get("PENGDNN_VERIFY", "0") not in ("", "0"):
            try:
                verify(graph)
            except Malformed as broken:
                raise Malformed(f"after {name}, a rule is broken: {broken}") from None
        yield name, graph


def after_all(graph: Graph, passes: Mapping[str, Pass]) -> Graph:
    *_, (_, result) = after_each(graph, passes)
    return result


def simplified(graph: Graph) -> Graph:
    return after_all(graph, SIMPLIFYING)


def _unchanged(graph: Graph) -> Graph:
    return graph
