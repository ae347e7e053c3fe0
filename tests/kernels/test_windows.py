"""The window kernels with every size a symbol, so that one compile serves any geometry.

And their inner loops on every target.
"""

import re
from functools import cache

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import pengdnn
from pengdnn.compiler import assembly_of, compile_graph, schedule_of
from pengdnn.ir import Builder
from pengdnn.ir.ops.convolution import convolution
from pengdnn.ir.ops.pooling import pool
from pengdnn.jit.size import symbol
from pengdnn.kernels.gemm import FMA
from pengdnn.native._runtime import Executable
from pengdnn.ops.arrays import sizes
from pengdnn.targets import TARGETS, host_target
from support.arrays import EDGES, assert_close, floats, guarded, poisoned
from support.assembly import straight_loops
from support.cases.case import F32, B, K, N
from support.cases.windows import filters, layer, residual_block
from support.geometries import geometries
from support.windows import Geometry, convolve, pooled

GROUPS = symbol("groups")


@cache
def general(kind, round_up):
    """Numbers arrive as the sizes of empty arrays."""
    build = Builder()
    taps, strides, dilations, before, after = (sizes(name, 2) for name in "tsdba")
    x = build.input("x", F32, (B, *sizes("x", 2), K))
    build.input("numbers", F32, (0, GROUPS, *taps, *strides))
    build.input("more numbers", F32, (0, *dilations, *before, *after))
    padding = list(zip(before, after, strict=True))
    options = {"strides": strides, "dilations": dilations, "padding": padding}
    if kind in ("dense", "depthwise"):
        channels, groups = ((symbol("c"), N), GROUPS) if kind == "dense" else ((1, K), K)
        weights = build.input("weights", F32, (*taps, *channels))
        result = convolution(build, x, weights, groups=groups, **options)
    else:
        result = pool(build, kind, x, taps, round_up=round_up, **options)
    return Executable(compile_graph(build.graph(result), host_target()), ())


@pytest.mark.parametrize("kind", ["dense", "depthwise", "max", "average", "average_with_padding"])
@settings(max_examples=60, phases=[Phase.generate])
@given(
    geometry=geometries(2, allow_same=False),
    space=st.tuples(st.integers(0, 3), st.integers(0, 9), st.integers(0, 20)),
    channels=st.tuples(st.integers(1, 3), st.integers(0, 20), st.integers(0, 35)),
    edge=st.sampled_from(EDGES),
    threads=st.integers(1, 7),
)
def test_any_geometry(kind, geometry, space, channels, edge, threads, our_kernel_runs):
    groups, inputs, outputs = channels
    x = floats(*space, groups * inputs)
    if kind == "depthwise":
        groups, inputs, outputs = x.shape[-1], 1, 1
    if kind in ("dense", "depthwise"):
        weights = [filters(geometry, inputs, groups * outputs)]
        expected = convolve(x, *weights, geometry, groups)
    else:
        geometry = geometry._replace(round_up=kind == "average_with_padding")
        weights, expected = [], pooled(kind, x, geometry)
    before, after = zip(*geometry.padding, strict=True)
    numbers = (groups, *geometry.taps, *geometry.strides), (*geometry.dilations, *before, *after)
    arrays = x, *(np.empty((0, *each), np.float32) for each in numbers), *weights

    pengdnn.set_num_threads(threads)
    out = poisoned(expected.shape, edge)
    general(kind, geometry.round_up).run(tuple(guarded(a, edge) for a in arrays), out)
    assert_close(out, expected)


def test_a_channels_first_network_is_transposed_only_at_its_ends():
    """And all between its layers becomes their post-ops."""
    passes = schedule_of(residual_block().graph(), TARGETS["avx2"]).stages
    kernels = [type(kernel).__name__ for work in passes for kernel in work.kernels]
    assert kernels == ["Elementwise", "Dense", "Dense", "MaxPool", "Elementwise"]


def loops_of(target, *layer_sizes):
    case = layer(Geometry.of((3, 3), padding=1), *layer_sizes)
    return [loop for loop in straight_loops(assembly_of(case.graph(), target)) if loop.fmas]


@pytest.mark.parametrize("name", ["avx2", "avx512", "kunpeng920", "sve128", "kunpeng950", "sve512"])
class TestInnerLoops:
    def test_dense_runs_the_gemms_tile_in_registers(self, name):
        target = TARGETS[name]
        loops = loops_of(target, 256, 256)
        main_tile = FMA.unroll * target.mr * target.nr // target.lanes
        assert main_tile in [len(loop.fmas) for loop in loops]
        for loop in loops:
            assert not loop.stack_accesses, loop

    def test_depthwise_spills_no_vector(self, name):
        loops = loops_of(TARGETS[name], 128, 128, 128)
        assert loops
        for loop in loops:
            assert not [line for line in loop.stack_accesses if re.search(r"mm\d|[qz]\d", line)]
