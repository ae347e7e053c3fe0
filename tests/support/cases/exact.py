"""The functions that serve before a step, which must give the nearest float on every target."""

from functools import partial

import numpy as np

from pengdnn.kernels.formula import FUNCTIONS
from support import functions
from support.cases.case import F32, B, Case

NAMES = [name for name, f in FUNCTIONS.items() if f.in_float64 and not name.startswith("exact_")]
_SIZES = np.float32([*np.geomspace(1e-6, 80, 1500), *2.0 ** np.arange(-20, 7), 0, 1e30])


def correctly_rounded(names):
    def build(b):
        x, b.is_exact = b.input("x", F32, (B,)), True
        return [b.apply(name, x) for name in names]

    def oracle(x):
        results = (np.float32(functions.UNARY[name](x)) for name in names)
        return [np.where(abs(y) < np.finfo(np.float32).tiny, 0, y) for y in results]

    return Case(build, oracle, [(np.concatenate([_SIZES, -_SIZES, [np.float32("nan")]]),)], (), 0)


CASES = {"correctly rounded functions": partial(correctly_rounded, NAMES)}
