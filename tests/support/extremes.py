"""Floats at which formulas part ways, and a comparison that allows only their last bits to."""

import numpy as np

_SIZES = [0, 1e-30, 1e-8, 0.5, 1, 2, 3, 6, 17, 20.5, 50, 87, 89, 104, 1e4, 1e10, 1e19, 3e38, np.inf]
EXTREMES = np.float32([*_SIZES, *np.negative(_SIZES, dtype=float), np.nan])
PAIRS = tuple(np.ascontiguousarray(grid.ravel()) for grid in np.meshgrid(EXTREMES, EXTREMES))


def assert_alike(names, actual, expected):
    """For results over `PAIRS`. A host's own formulas are only good to about 1e-6 near zero."""
    faults = []
    for name, new, old in zip(names, actual, expected, strict=True):
        differs = ~np.isclose(new, old, rtol=1e-5, atol=1e-6, equal_nan=True)
        for i in np.flatnonzero(differs)[:1]:
            faults.append(f"{name}({PAIRS[0][i]}, {PAIRS[1][i]}) is {new[i]}, not {old[i]}")
    assert not faults, faults
