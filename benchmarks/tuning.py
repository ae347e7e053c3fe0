"""`pengdnn tune` from a deliberately bad record, against the built-in one, which was tuned by hand.

The records are compared on other layers and tables than those that the tuning times.
"""

import time
from statistics import geometric_mean

from benchmarks import report
from pengdnn.log import verbose
from pengdnn.measure.shapes import RANKING_LAYERS
from pengdnn.targets.host import best_built_in
from pengdnn.threads import set_num_threads
from pengdnn.tune import problems
from pengdnn.tune.search import speeds, with_numbers
from pengdnn.tune.tuner import tune

BAD = {
    **{"mr": 2, "nr": 16, "one_row_vectors": 1, "l2": 1 << 15, "panels_in_l2": 64},
    **{"least_prefetched_depth": 1, "skips_zeros_below": 0},
    **{"bag_ids_ahead": 1, "gather_prefetched_lines": 1},
}
TURNS = 15

if __name__ == "__main__":
    stock, start = best_built_in(), time.perf_counter()
    bad = with_numbers(stock, BAD)
    record = tune(stock.name, bad, verbose).record
    print(f"Tuning took {time.perf_counter() - start:.0f} s, and found {record.tuning}")

    set_num_threads(1)
    suite = {f"{k}x{n}": problems.dense_layers((k, n)) for k, n in RANKING_LAYERS}
    suite["1024x512 after a ReLU"] = problems.rectified_layer(1024, 512, 32)
    suite["Bags of rows of 64"] = problems.lookups(64, (64, 10))
    suite["Rows of 48"] = problems.lookups(48, (1000,))
    report.header("Speed over the built-in record's", "Bad record", "Tuned from it")
    rows = []
    for name, problem in suite.items():
        rows.append(speeds([problem], stock, [bad, record.as_target()], TURNS))
        report.row(name, *(f"{ratio:.2f}x" for ratio in rows[-1]))
    before, after = zip(*rows, strict=True)
    print(f"\nThe bad record, geometric mean: {geometric_mean(before):.2f}x")
    report.mean_verdict("Tuned from it", after, 0.97)
