"""The pipeline from a graph to a stored program."""

import time

from pengdnn.codegen.emit import Emitted, emit
from pengdnn.ir import Graph
from pengdnn.jit import cache, llvm, program
from pengdnn.jit.image import Image, link
from pengdnn.log import verbose
from pengdnn.passes.pipeline import after_all, passes_for
from pengdnn.schedule.stages import Schedule, schedule
from pengdnn.targets import Target


def schedule_of(graph: Graph, target: Target) -> Schedule:
    return schedule(after_all(graph, passes_for(target)), target)


def compile_graph(graph: Graph, target: Target) -> bytes:
    start = time.perf_counter()
    emitted = _emitted(graph, target)
    image = image_of(emitted.source, target)
    milliseconds = 1e3 * (time.perf_counter() - start)
    verbose(f"built a program for {target.name}: {len(image.code)} bytes in {milliseconds:.0f} ms")
    return program.serialize(emitted.located(image.entries), image.code)


def image_of(source: str, target: Target) -> Image:
    # Keyed by LLVM's whole input, an entry cannot be stale however the generators change.
    key = f"{llvm.VERSION} {llvm.PASSES} {target} {source}"
    return link(cache.cached(key, lambda: llvm.object_code(source, target)))


def assembly_of(graph: Graph, target: Target) -> str:
    return llvm.assembly(_emitted(graph, target).source, target)


def _emitted(graph: Graph, target: Target) -> Emitted:
    return emit(schedule_of(graph, target), target)
