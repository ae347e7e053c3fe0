from itertools import pairwise, product

from pengdnn.graph import Builder
from pengdnn.graph.compiler import schedule_of
from pengdnn.graph.einsum import einsum
from pengdnn.graph.splitting import Grain, Tiles, grain_of, tile_count
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.targets import target_named


def heights(tiles):
    return [b - a for a, b in pairwise(map(tiles.first_item, range(tiles.count + 1)))]


def test_tiles_cover_the_items_evenly_and_fit_their_buffers():
    for items, step, most, threads in product(range(1, 300), (1, 5, 6), (7, 48, 999), (1, 2, 7)):
        tiles = Tiles(items, step, tile_count(items, Grain(step, most), threads))
        rows = heights(tiles)
        assert tiles.first_item(0) == 0 and sum(rows) == items
        assert min(rows) > 0 and max(rows) <= tiles.capacity < most + step
        assert all(height % step == 0 for height in rows[:-1])
        assert max(rows) - min(rows) <= step
        assert tiles.count % threads == 0 or max(rows) <= step


def test_neither_thread_is_left_with_a_short_last_tile():
    assert heights(Tiles(256, 6, tile_count(256, Grain(6, 56), 2))) == [42] * 5 + [46]


def test_a_tile_has_whole_micro_tiles_for_each_matrix_of_a_stack():
    build, target = Builder(), target_named("neon")
    x = build.input("x", DType.F32, (symbol("b"), 40, 16))
    w = build.input("w", DType.F32, (40, 16, 16), is_weight=True)
    (work,) = schedule_of(build.graph(einsum(build, "bfk,fkn->bfn", [x, w])), target).passes
    assert grain_of(work, target).step == target.mr
