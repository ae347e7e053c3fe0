"""The forward cases of the batch files that oneDNN's own CI runs, thinned for time alone."""

import os
import random
import re
from math import prod

DRIVERS = (
    *("binary", "bnorm", "concat", "conv", "deconv", "eltwise", "ip", "lnorm", "lrn", "matmul"),
    *("pool", "prelu", "reduction", "reorder", "resampling", "rnn", "shuffle", "softmax", "sum"),
)
MOST_CASES = int(os.environ.get("ONEDNN_CASES", "300"))
"""For each driver: of the f32 cases in plain layouts, and again of the rest."""
# The references, which are not optimised, take up to a second on these.
_MOST_ELEMENTS, _MOST_MULTIPLY_ADDS = 100_000, 5_000_000


def cases_of(benchdnn, driver):
    batches = sorted((benchdnn.inputs / driver).glob("test_*_ci"))
    wanted = (batch for batch in batches if not re.search("gpu|sparse", batch.name))
    cases = dict.fromkeys(case for batch in wanted for case in benchdnn.listed(driver, batch))
    quick = [case for case in cases if "BWD" not in case and _is_quick(driver, case)]
    random.Random(0).shuffle(quick)
    groups = ([case for case in quick if is_plain_f32(case) == kind] for kind in (True, False))
    return [case for group in groups for case in group[:MOST_CASES]]


def is_plain_f32(command):
    types = " ".join(re.findall(r"--(?:[sd]?dt|cfg)=(\S+)", command)).replace("f32", "")
    tags = " ".join(re.findall(r"--\w*tag=(\S+)", command))
    return not re.search(r"\d", types + tags) and "--oflag" not in command


def _is_quick(driver, command):
    problem = re.sub(r'_?n".*', "", command).split()[-1]
    if problem[0].isdigit():
        shapes = [[int(size) for size in each.split("x")] for each in problem.split(":")]
        work = prod(shapes[0]) * shapes[-1][-1] if driver == "matmul" else 0
        return max(map(prod, shapes)) <= _MOST_ELEMENTS and work <= _MOST_MULTIPLY_ADDS
    size = {name: int(number) for name, number in re.findall(r"([a-z]+)(\d+)", problem)}
    # A size that is left out is that of the axis before.
    axes = "dhw"[next((i for i, axis in enumerate("dhw") if f"i{axis}" in size), 3) :]

    def extent(kind):
        sizes = [1]
        for axis in axes:
            sizes.append(size.get(kind + axis, sizes[-1]))
        return prod(sizes)

    pixels = size.get("mb", 2) * max(extent("i"), extent("o"))
    filters = size.get("oc", 0) // size.get("g", 1) * extent("i" if driver == "ip" else "k")
    weights = size.get("ic", 1) * filters
    elements = max(weights, pixels * size.get("ic", 1))
    return elements <= _MOST_ELEMENTS and weights * pixels <= _MOST_MULTIPLY_ADDS
