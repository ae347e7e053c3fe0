from itertools import pairwise, product

import numpy as np
import pytest

import pengdnn
from pengdnn.compiler import compile_graph, schedule_of
from pengdnn.ir import Builder
from pengdnn.ir.composites.einsum import einsum
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import substitute, symbol
from pengdnn.native._runtime import Executable
from pengdnn.schedule.splitting import Grain, grain_of, splits_by_units, tiles_of
from pengdnn.targets import host_target, target_named
from support.arrays import assert_agrees, floats, guarded
from support.cases import CASES
from support.cases.case import random_ids

TUNING = target_named("avx2").tuning


def heights(tiles):
    return [b - a for a, b in pairwise(map(tiles.first_item, range(tiles.count + 1)))]


def test_tiles_cover_the_items_evenly_and_fit_their_buffers():
    for items, step, most, threads in product(range(1, 500), (1, 5, 6), (24, 48, 999), (1, 2, 7)):
        tiles = tiles_of(items, Grain(step, most, min(step, 2), 1, 4, TUNING), threads)
        rows = heights(tiles)
        assert tiles.first_item(0) == 0 and sum(rows) == items
        assert min(rows) > 0 and max(rows) <= tiles.capacity < most + step
        assert tiles.count % threads == 0 or max(rows) <= 2
        even, tail = rows[: tiles.even], rows[tiles.even :]
        assert all(4 <= height <= min(even) and height % step == 0 for height in tail)
        assert threads > 1 or not tail
        if len(even) > threads:
            assert all(height % step == 0 for height in even[:-1])
        assert max(even) - min(even) <= (step if len(even) > threads else 1)


def test_neither_thread_is_left_with_a_short_last_tile():
    assert heights(tiles_of(256, Grain(6, 56, 6, 1, 999, TUNING), 2)) == [42] * 5 + [46]


@pytest.mark.parametrize("speeds", [(1, 1), (1, 0.8), (0.7, 1), (1, 1, 1, 0.8), (1, 0.9) * 4])
def test_faster_threads_make_up_for_slower_ones(speeds):
    items, ends = 200 * len(speeds), [0] * len(speeds)
    for height in heights(tiles_of(items, Grain(6, items, 6, 1, 9, TUNING), len(speeds))):
        thread = ends.index(min(ends))
        ends[thread] += height / speeds[thread]
    assert max(ends) <= 1.06 * items / sum(speeds)


@pytest.mark.parametrize(
    ("softmaxes", "batch", "threads", "by_units"),
    [(0, 1, 2, 1), (0, 32, 16, 1), (0, 32, 2, 0), (0, 1, 1, 0), (30, 1, 2, 1), (30, 32, 16, 0)],
)
def test_a_small_batch_splits_by_columns_unless_most_work_has_none(
    softmaxes, batch, threads, by_units
):
    build, target, items = Builder(), target_named("neon"), symbol("b")
    x = build.input("x", DType.F32, (items, 1024))
    for _ in range(softmaxes):
        x = build.reshape(build.softmax(build.reshape(x, (items, 256, 4)), 2), x.shape)
    w = build.input("w", DType.F32, (1024, 512), is_weight=True)
    (work,) = schedule_of(build.graph(build.softmax(build.matmul(x, w), 1)), target).stages
    grain = grain_of(work, target)
    choice = splits_by_units(work, tiles_of(items, grain, threads), grain, threads, target)
    assert substitute(choice, {items.atom: batch}) == by_units


def test_a_tile_has_whole_micro_tiles_for_each_matrix_of_a_stack():
    build, target = Builder(), target_named("neon")
    x = build.input("x", DType.F32, (symbol("b"), 40, 16))
    w = build.input("w", DType.F32, (40, 16, 16), is_weight=True)
    (work,) = schedule_of(build.graph(einsum(build, "bfk,fkn->bfn", [x, w])), target).stages
    assert grain_of(work, target).step == target.mr


def test_a_whole_program_gives_the_same_scores_however_it_is_cut(our_kernel_runs):
    case = CASES["deepfm"]()
    executable = Executable(compile_graph(case.graph(), host_target()), case.weights)
    for rows in range(100, 2500, 97):
        request = guarded(random_ids(90, rows, 6), "end"), guarded(floats(rows, 3), "end")
        pengdnn.set_num_threads(1)
        alone = executable.run(request)
        for actual, expected in zip(alone, case.expected(request), strict=True):
            assert_agrees(actual, expected, case.tolerance)
        for threads in 2, 3, 5:
            pengdnn.set_num_threads(threads)
            np.testing.assert_equal(executable.run(request), alone)
