"""The error bounds in docs/operators.md, which this reads from that page."""

import re
from pathlib import Path

import numpy as np
import pytest

from pengdnn import elementwise
from support import functions

pytestmark = pytest.mark.usefixtures("our_kernel_runs")
PAGE = (Path(__file__).parents[2] / "docs/operators.md").read_text()
BOUNDS = {
    name: float(ulps)
    for names, ulps in re.findall(r"^\| (`.*`) \| ([\d.]+) ulp \|", PAGE, re.MULTILINE)
    for name in re.findall(r"`(\w+)`", names)
}


@pytest.mark.parametrize("name", sorted({*BOUNDS, "exp", "sigmoid", "tanh"} - {"pow"}))
def test_error_bound_over_all_magnitudes(name):
    x = np.arange(0, 2**32, 19997, dtype=np.uint32).view(np.float32)
    assert functions.worst_ulps(name, x, elementwise(name, x)) <= BOUNDS[name]


def test_error_bound_of_pow():
    random = np.random.default_rng(0)
    x = np.float32(np.exp(random.normal(size=10**5) * 10.0 ** random.uniform(-6, 1, 10**5)))
    x = x[x != 1]
    y = np.float32(random.uniform(-87, 88, len(x)) / np.log(x))
    assert functions.ulps(elementwise("pow", x, y), np.float64(x) ** y).max() <= BOUNDS["pow"]


def test_floor_mod_is_exact():
    x, y = (
        np.random.default_rng(0).integers(2**23, 255 << 23, (2, 10**5), np.int32).view(np.float32)
    )
    x[::2] *= -1
    y[::3] *= -1
    normal = np.abs(np.mod(x, y)) >= np.finfo(np.float32).tiny
    np.testing.assert_array_equal(elementwise("floor_mod", x, y)[normal], np.mod(x, y)[normal])
