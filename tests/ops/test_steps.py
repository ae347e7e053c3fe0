"""With no host to follow, post-ops before a rounding to integers are correctly rounded."""

import numpy as np
import pytest

import pengdnn
from support import functions

pytestmark = pytest.mark.usefixtures("our_kernel_runs")


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "gelu", "silu"])
def test_a_result_on_the_edge_of_two_integers(name, capsys, monkeypatch):
    """Each column's offset and scale put the function's last bit into the result."""
    monkeypatch.setenv("PENGDNN_VERBOSE", "1")
    x = np.linspace(0.6, 4, 3000, dtype=np.float32)
    nearest = np.float32(functions.UNARY[name](x.astype(float)))
    post_ops = [name, ("sub", nearest), ("scale", 2.0**25)]
    result = pengdnn.matmul(np.ones((1, 1), "f"), x[None], post_ops=post_ops, dtype=np.int8)
    assert not result.any()
    assert "correctly rounded" in capsys.readouterr().err
    assert pengdnn.matmul(np.ones((1, 1), "f"), x[None], post_ops=post_ops).any()
