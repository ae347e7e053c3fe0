"""Packed B is [K block][panel][k][NR columns], so that the micro-kernel reads it in order.

The columns that pad the last panel are unspecified: they only reach lanes that are never stored.
"""

from dataclasses import dataclass

from pengdnn.jit import memory
from pengdnn.jit.code import Code, Pointer, less
from pengdnn.jit.size import Size, minimum
from pengdnn.jit.vector import transpose
from pengdnn.kernels.gemm.blocking import Blocking
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import Spot, strips
from pengdnn.kernels.view import View
from pengdnn.targets import Target


@dataclass(frozen=True)
class Pack(Kernel):
    out: View
    b: View

    def emit(self, code: Code) -> None:
        blocking = Blocking(code.target, *self.b.shape)
        for block in code.loop(0, blocking.k_blocks):
            first = block * blocking.kc
            rows = self.b.slice(0, first, code.let(minimum(blocking.kc, blocking.k - first)))
            pack_block(code, self.out.pointer(code) + block * blocking.block_floats, rows, blocking)

    def cycles(self, target: Target) -> Size:
        return self.out.shape[0] // 2


def pack_block(code: Code, packed: Pointer, b: View, blocking: Blocking) -> None:
    """Packs some columns of one K block."""
    nr, lanes = code.target.nr, code.target.lanes
    depth, columns = b.shape

    def place(k: Size, column: Size) -> Pointer:
        return packed + code.let(column // nr * blocking.panel_floats + column % nr) + k * nr

    if b.strides[1] == 1:
        whole = code.let(columns // nr * nr)
        for k in code.loop(0, depth):
            for panel in code.loop(0, columns // nr):
                for i in range(0, nr, lanes):
                    vector = Spot(code, (k, panel * nr + i), 1, lanes).load(b)
                    memory.store(packed + panel * blocking.panel_floats + k * nr + i, vector)
        for _ in code.when(less(whole, columns)):
            for ((offset, count),) in strips(code, columns - whole):
                to = code.pin(place(0, whole) + offset)
                for k in code.loop(0, depth):
                    memory.store(to + k * nr, Spot(code, (k, whole + offset), 1, count).load(b))
        return

    # Squares are read along K, which is contiguous for a transposed B, and turned in registers.
    for column in code.loop(0, columns, lanes):
        to = code.pin(place(0, column))
        sources = [code.let(minimum(column + i, columns - 1)) for i in range(lanes)]
        for ((k, count),) in strips(code, depth):
            square = transpose([Spot(code, (k, source), 0, count).load(b) for source in sources])
            for i, vector in enumerate(square):
                for _ in code.when(less(i, count)):
                    memory.store(to + (k + i) * nr, vector)
