"""With every size and stride a symbol, the library's products still keep tiles in registers."""

import pytest

from pengdnn.clib import products
from pengdnn.compiler import assembly_of
from pengdnn.kernels.gemm.multipliers import FMA
from pengdnn.targets import TARGETS
from support.assembly import straight_loops


@pytest.mark.parametrize("target", ["avx2", "kunpeng920"])
@pytest.mark.parametrize("name", ["packed.f32.f32", "convolution.f32.f32"])
def test_the_main_tile_does_not_touch_the_stack(name, target):
    target = TARGETS[target]
    (direct,) = (forms[0] for each, forms, _ in products.programs(target) if each == name)
    fmas = FMA.unroll * target.mr * target.nr // target.lanes
    loops = straight_loops(assembly_of(direct(), target))
    main = [loop for loop in loops if len(loop.fmas) == fmas]
    assert main
    for loop in main:
        assert not loop.stack_accesses, loop
