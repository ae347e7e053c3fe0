"""Depthwise convolution, in tiles of neighbouring pixels that share weights and inputs."""

from dataclasses import dataclass

from pengdnn.jit.code import Code, less
from pengdnn.jit.size import Shape, Size, product
from pengdnn.jit.vector import Vec
from pengdnn.kernels.loops import Spot
from pengdnn.kernels.view import CACHE_LINE, View
from pengdnn.kernels.windows.channelwise import Channelwise
from pengdnn.targets import Target

# A limit of LLVM's and not of a CPU: with a fifth pixel, it spills on 128-bit SVE.
_MOST_PIXELS = 4
# For three weights and an input.
_SPARE_REGISTERS = 4


@dataclass(frozen=True)
class Depthwise(Channelwise):
    weights: View
    """[taps, channels]"""

    def step(self, total: Vec, value: Vec, tap: Spot) -> Vec:
        return value.fma(tap.load(self.weights), total)

    def tile_shapes(self, target: Target) -> list[tuple[int, int]]:
        vectors = target.tuning.window_vectors
        widest = min((target.registers - _SPARE_REGISTERS) // vectors, _MOST_PIXELS)
        return [(widest, vectors), (2, vectors)]

    def prefetch(
        self, code: Code, source: View, out: View, pixels: int, channels: list[tuple[Size, Size]]
    ) -> None:
        """These channels' share of the next tile's results, and of input that no line has read.

        Tiles hop from pixel to pixel, which a CPU does not foresee. This goes in memory's order.
        """

        tuning = code.target.tuning

        def fetch(view: View, index: Shape, count: int) -> None:
            size, (first, _) = view.dtype.itemsize, channels[0]
            start = code.pin(
                view.pointer(code, index) + first * count + tuning.depthwise_bytes_ahead // size
            )
            for offset in range(0, count * len(channels) * code.target.lanes, CACHE_LINE // size):
                code.prefetch(start + offset)

        *outer, slide = self.window
        last_line = [each.span - 1 for each in outer]
        least = tuning.least_prefetched_l2s * code.target.l2 // self.x.dtype.itemsize
        for _ in code.when(pixels > 1 and less(least, product(self.x.shape))):
            fetch(out, (pixels,), pixels)
            if isinstance(slide.stride, int) and slide.stride <= tuning.longest_prefetched_stride:
                ahead, count = (pixels - 1) * slide.stride + slide.span, pixels * slide.stride
                fetch(source, (*last_line, ahead), count)
                if outer and outer[-1].stride != 1:
                    fetch(source, (*last_line[:-1], last_line[-1] - 1, ahead), count)
