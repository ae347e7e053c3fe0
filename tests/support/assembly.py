"""Finds loops in LLVM's assembly, for either architecture."""

import re
from dataclasses import dataclass
from functools import cache

from pengdnn.compiler import assembly_of
from pengdnn.kernels.gemm.multipliers import K_UNROLL
from pengdnn.ops.linear import linear_graph

_FMA = re.compile(r"(fmla|fmad|vfmadd\d+ps)\s")
_STACK = re.compile(r"\bsp\b|Spill|Reload|%rsp")
_BRANCH = re.compile(r"(?:j\w+|b|b\.\w+|[ct]bn?z)\s.*?(\.LBB\w+)")


@dataclass(frozen=True)
class Loop:
    instructions: tuple[str, ...]

    def matching(self, pattern):
        return [line for line in self.instructions if re.search(pattern, line)]

    @property
    def fmas(self):
        return self.matching(_FMA)

    @property
    def stack_accesses(self):
        return self.matching(_STACK)

    def __str__(self):
        return "\n".join(self.instructions)


def straight_loops(assembly):
    """The loops that are one block: a label, no other branch, and a branch back to the label."""
    loops, label, block = [], None, []
    for line in map(str.strip, assembly.splitlines()):
        if start := re.match(r"(\.LBB\w+):", line):
            label, block = start[1], []
        elif line and not line.startswith((".", "#", "//")):
            block.append(line)
            if branch := _BRANCH.match(line):
                if branch[1] == label:
                    loops.append(Loop(tuple(block)))
                label = None
    return loops


@cache
def gemm_loops(target, k=512, n=256):
    """The loops over K of a layer with bias and ReLU, for every tile shape."""
    graph = linear_graph(k, n, ("add", "relu"), (("bias", (n,)),))
    return [loop for loop in straight_loops(assembly_of(graph, target)) if loop.fmas]


def main_tile_loops(target, k=512, n=256):
    """Those with as many sums as the MR x NR tile, which does nearly all of a large batch."""
    fmas = K_UNROLL * target.mr * target.nr // target.lanes
    return [loop for loop in gemm_loops(target, k, n) if len(loop.fmas) == fmas]
