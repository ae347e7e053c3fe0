"""Each math function's worst error, over every STEP-th float32. Arguments: STEP, then names."""

import sys

import numpy as np

import pengdnn
from benchmarks import report
from tests.support import functions

STEP = int(sys.argv[1]) if sys.argv[1:] else 307
EXACT = {"neg", "abs", "sign", "floor", "ceil", "round", "relu", "relu6"}


def worst(name: str) -> float:
    span = STEP << 18
    starts = range(0, 2**32, span)
    chunks = (np.arange(at, min(at + span, 2**32), STEP, np.uint32).view("f") for at in starts)
    return max(functions.worst_ulps(name, x, pengdnn.elementwise(name, x)) for x in chunks)


if __name__ == "__main__":
    report.header("Function", "Worst error, ulp")
    for function in sys.argv[2:] or (name for name in functions.UNARY if name not in EXACT):
        report.row(function, f"{worst(function):.2f}")
