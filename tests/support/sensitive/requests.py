"""Inputs and weights. Graphs take `a` and `b`, any floats, and `n`, small whole numbers."""

import numpy as np

WIDTH, TABLE_ROWS = 12, 32
DIVISORS = (3, 7, 10, 41, 49, 60, 100, 3600)
REQUEST_SIZES = (37, 1, 0, 3, 500)

_random = np.random.default_rng(0)
WEIGHTS = {
    "whole": np.float32(_random.integers(-2, 3, (WIDTH, WIDTH))),
    "table": np.float32(_random.integers(-9, 10, (TABLE_ROWS, WIDTH))),
    "row": np.float32(_random.uniform(0.1, 3, WIDTH)),
    "dense": np.float32(_random.normal(size=(WIDTH, WIDTH))),
    # The layer on (a, b, a - b). A model scales each feature's weights to its size.
    "crossed": np.float32(
        _random.normal(size=(3 * WIDTH, WIDTH)) * np.repeat([1e-7, 1e-7, 1], WIDTH)[:, None]
    ),
}


def request(seed, rows):
    """Each row has values of one kind, so that neighbours tie, cancel and meet boundaries."""
    rng = np.random.default_rng([seed, rows])

    def whole(low, high):
        return rng.integers(low, high, (rows, WIDTH))

    def among(*values):
        return rng.choice(values, (rows, WIDTH))

    def floats():
        normal = rng.normal(size=(rows, WIDTH))
        kinds = [
            normal,
            normal * 10.0 ** whole(-4, 8),
            whole(0, 2) * np.abs(normal) * 40,
            whole(-20, 200),
            whole(0, 200) * among(*DIVISORS),
            2.0 ** whole(0, 25) - whole(0, 2),
            10.0 ** whole(0, 8) - whole(0, 2),
            whole(1, 60) ** 2,
            whole(-40, 40) / among(2, 4, 10),
            1e7 + whole(0, 5),
            1.7e9 + 128 * whole(0, 4),
            np.eye(WIDTH)[whole(0, WIDTH)[:, 0]] * whole(1, 200),
            np.where(whole(0, 4) == 0, among(np.nan, np.inf, -np.inf, 0), normal),
            np.zeros((rows, WIDTH)),
        ]
        return np.float32(np.stack(kinds)[kind, np.arange(rows)])

    kind = rng.integers(0, 14, rows)
    a, b = floats(), floats()
    counts = whole(0, 30) * rng.choice([1, *DIVISORS[:6]], (rows, 1)) * whole(0, 2)
    return {"a": a, "b": np.where(whole(0, 3) == 0, a, b), "n": np.float32(counts)}
