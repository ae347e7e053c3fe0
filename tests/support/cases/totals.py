"""Running totals, totals by row number, and sizes as data."""

import numpy as np

from pengdnn.ir.ops.numbers import listed
from pengdnn.ir.ops.totals import running_total, segment_sum
from support.arrays import floats
from support.cases.case import F32, I64, B, Case, N, T, random_ids


def running_totals():
    def build(b):
        x = b.input("x", F32, (B, T, 11))
        return [running_total(b, "add", x, axis) for axis in range(3)]

    requests = [(floats(*sizes, 11),) for sizes in ((1, 1), (0, 3), (2, 0), (40, 7))]
    return Case(build, lambda x: [x.cumsum(axis) for axis in range(3)], requests)


def segment_sums():
    def build(b):
        values, rows = b.input("values", F32, (N, 19)), b.input("rows", I64, (N,))
        sums = segment_sum(b, values, rows, B)
        return [b.apply("add", b.input("start", F32, (B, 19)), sums), listed(b, (N * B, -3), I64)]

    def oracle(values, rows, start):
        sums = start.copy()
        np.add.at(sums, rows[rows >= 0], values[rows >= 0])
        return [sums, np.array([len(rows) * len(start), -3])]

    requests = [
        (floats(n, 19), random_ids(m + 1, n) - 1, floats(m, 19))
        for m, n in ((1, 0), (0, 2), (3, 9), (40, 300))
    ]
    return Case(build, oracle, requests)


CASES = {case.__name__: case for case in (running_totals, segment_sums)}
