from itertools import pairwise, product

import pytest

from pengdnn.graph import Builder
from pengdnn.graph.compiler import schedule_of
from pengdnn.graph.einsum import einsum
from pengdnn.graph.splitting import Grain, grain_of, splits_by_units, tiles_of
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import substitute, symbol
from pengdnn.targets import target_named


def heights(tiles):
    return [b - a for a, b in pairwise(map(tiles.first_item, range(tiles.count + 1)))]


def test_tiles_cover_the_items_evenly_and_fit_their_buffers():
    for items, step, most, threads in product(range(1, 300), (1, 5, 6), (24, 48, 999), (1, 2, 7)):
        tiles = tiles_of(items, Grain(step, most, min(step, 2), 1), threads)
        rows = heights(tiles)
        assert tiles.first_item(0) == 0 and sum(rows) == items
        assert min(rows) > 0 and max(rows) <= tiles.capacity < most + step
        assert tiles.count % threads == 0 or max(rows) <= 2
        if tiles.count > threads:
            assert all(height % step == 0 for height in rows[:-1])
        assert max(rows) - min(rows) <= (step if tiles.count > threads else 1)


def test_neither_thread_is_left_with_a_short_last_tile():
    assert heights(tiles_of(256, Grain(6, 56, 6, 1), 2)) == [42] * 5 + [46]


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
    (work,) = schedule_of(build.graph(build.softmax(build.matmul(x, w), 1)), target).passes
    grain = grain_of(work, target)
    choice = splits_by_units(work, tiles_of(items, grain, threads), grain, threads, target)
    assert substitute(choice, {items.atom: batch}) == by_units


def test_a_tile_has_whole_micro_tiles_for_each_matrix_of_a_stack():
    build, target = Builder(), target_named("neon")
    x = build.input("x", DType.F32, (symbol("b"), 40, 16))
    w = build.input("w", DType.F32, (40, 16, 16), is_weight=True)
    (work,) = schedule_of(build.graph(einsum(build, "bfk,fkn->bfn", [x, w])), target).passes
    assert grain_of(work, target).step == target.mr
