"""The pipeline from a graph to a stored program."""

import time
from functools import partial

from pengdnn.codegen.emit import Emitted, emit
from pengdnn.ir import Graph
from pengdnn.jit import cache, llvm, program
from pengdnn.jit.image import link
from pengdnn.log import verbose
from pengdnn.passes.canonical import CANONICAL, reshape_before_matmul
from pengdnn.passes.centres import with_exact_centres
from pengdnn.passes.fusion import fuse
from pengdnn.passes.idioms import IDIOMS
from pengdnn.passes.layouts import layout_rules
from pengdnn.passes.rectified import skip_zeros_after_relu
from pengdnn.passes.rewriting import rewrite_graph
from pengdnn.passes.savings import SAVINGS
from pengdnn.passes.siblings import merge_siblings
from pengdnn.passes.unify import unify_sizes
from pengdnn.schedule.stages import Schedule, schedule
from pengdnn.targets import Target


def simplified(graph: Graph) -> Graph:
    """All that does not depend on the target, short of fusion."""
    graph = with_exact_centres(unify_sizes(graph))
    graph = rewrite_graph(graph, [reshape_before_matmul, *SAVINGS, *IDIOMS])
    return rewrite_graph(graph, CANONICAL)


def schedule_of(graph: Graph, target: Target) -> Schedule:
    graph = simplified(graph)
    graph = merge_siblings(fuse(graph), target)
    graph = rewrite_graph(graph, layout_rules(target))
    graph = rewrite_graph(graph, [partial(skip_zeros_after_relu, target=target)])
    return schedule(graph, target)


def compile_graph(graph: Graph, target: Target) -> bytes:
    start = time.perf_counter()
    emitted = _emitted(graph, target)
    # Keyed by LLVM's whole input, an entry cannot be stale however the generators change.
    key = f"{llvm.VERSION} {llvm.PASSES} {target} {emitted.source}"
    image = link(cache.cached(key, lambda: llvm.object_code(emitted.source, target)))
    milliseconds = 1e3 * (time.perf_counter() - start)
    verbose(f"built a program for {target.name}: {len(image.code)} bytes in {milliseconds:.0f} ms")
    return program.serialize(emitted.located(image.entries), image.code)


def assembly_of(graph: Graph, target: Target) -> str:
    return llvm.assembly(_emitted(graph, target).source, target)


def _emitted(graph: Graph, target: Target) -> Emitted:
    return emit(schedule_of(graph, target), target)
