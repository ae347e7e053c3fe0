"""One formula is all that an activation needs. `support.cases` runs each on every target."""

from typing import get_args

import numpy as np
import pytest

import pengdnn
from pengdnn.kernels import activations
from pengdnn.kernels.activations import ACTIVATIONS, activation
from pengdnn.kernels.function import Bits, Growth
from pengdnn.ops.post_ops import Activation
from support import functions


def test_every_activation_has_an_oracle():
    assert ACTIVATIONS.keys() <= functions.UNARY.keys()


@pytest.mark.usefixtures("our_kernel_runs")
@pytest.mark.parametrize("name", get_args(Activation))
def test_one_name_serves_alone_and_as_a_post_op(name):
    x = np.linspace(-9, 9, 37, dtype=np.float32)
    alone = pengdnn.elementwise(name, x)
    np.testing.assert_allclose(alone, functions.UNARY[name](x.astype(float)), 1e-5, 1e-6)
    fused = pengdnn.matmul(np.ones((1, 1), "f"), x[None], post_ops=[name])
    np.testing.assert_array_equal(fused[0], alone)
    # A post-op may come before a rounding to integers.
    assert ACTIVATIONS[name].in_float64 or ACTIVATIONS[name].bits is Bits.EXACT


def test_the_rest_follows_from_the_formula(monkeypatch):
    monkeypatch.setattr(activations, "ACTIVATIONS", table := {})

    @activation()
    def softsign(x, m):
        return x / (abs(x) + 1.0)

    function = table["softsign"]
    assert (function.instructions, function.bits) == (1 + 1 + 8, Bits.APPROXIMATE)
    assert function.growth is Growth.UNKNOWN
    assert function.in_float64
