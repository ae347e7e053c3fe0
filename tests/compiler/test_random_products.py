"""Products in their many spellings, with sizes and roles drawn at random, against NumPy."""

import numpy as np
import pytest

import pengdnn
from pengdnn.compiler import compile_graph
from pengdnn.ir import Builder
from pengdnn.ir.composites.einsum import einsum
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.native._runtime import Executable
from pengdnn.targets import host_target
from support.arrays import assert_close, floats

pytestmark = pytest.mark.usefixtures("our_kernel_runs")
LABELS = "btuvk"


def by_einsum(build, x, y, left, right, result):
    return einsum(build, f"{left},{right}->{result}", [x, y])


def by_broadcasts(build, x, y, left, right, result):
    terms = build.apply("mul", spread(build, x, left, LABELS), spread(build, y, right, LABELS))
    total = build.reduce("sum", terms, LABELS.index("k"))
    return arranged(build, total, LABELS, result)


def by_lone_rows(build, x, y, left, right, result):
    """The last label of y alone, if there is one, counts the columns."""
    column = "".join(c for c in right if c not in left)[-1:] or "_"
    batch = LABELS.replace("k", "").replace(column, "")
    a, b = spread(build, x, left, f"{batch}_k"), spread(build, y, right, f"{batch}k{column}")
    return arranged(build, build.matmul(a, b), f"{batch}-{column}", result)


def spread(build, x, labels, order):
    x = build.transpose(x, [labels.index(c) for c in order if c in labels])
    sizes = iter(x.shape)
    return build.reshape(x, tuple(next(sizes) if c in labels else 1 for c in order))


def arranged(build, x, labels, order):
    kept = [c for c in labels if c in order]
    x = build.reshape(x, tuple(x.shape[labels.index(c)] for c in kept))
    return build.transpose(x, [kept.index(c) for c in order])


def shuffled(rng, labels):
    """Half of the time the batch stays first, as it mostly does."""
    start = labels.startswith("b") and rng.random() < 0.5
    return labels[:start] + "".join(rng.permutation(list(labels[start:])))


@pytest.mark.parametrize("seed", range(24))
def test_a_product_with_a_bias_and_a_gate(seed):
    rng, build = np.random.default_rng(seed), Builder()
    sizes = {c: int(rng.choice([1, 2, 5, 9, 19])) for c in LABELS} | {"b": symbol("b")}
    sides = {"b": rng.choice(["x", "xy"])} | {
        c: rng.choice(["x", "y", "y", "xy", ""]) for c in "tuv"
    }
    left, right = (shuffled(rng, "".join(c for c in sides if s in sides[c]) + "k") for s in "xy")
    result = shuffled(rng, "".join(c for c in sides if sides[c]))
    shifted = "".join(c for c in result if c != "b" and rng.random() < 0.7)
    is_weight = "b" not in right and rng.random() < 0.7

    roles = (left, False), (right, is_weight), (shifted, True)
    x, y, bias = (
        build.input(f"x{i}", DType.F32, tuple(sizes[c] for c in labels), is_fixed)
        for i, (labels, is_fixed) in enumerate(roles)
    )
    spell = (by_einsum, by_broadcasts, by_lone_rows)[seed % 3]
    product = spell(build, x, y, left, right, result)
    z = build.apply("add", product, spread(build, bias, shifted, result))
    graph = build.graph(build.apply("mul", z, build.apply("tanh", z)))
    program = compile_graph(graph, host_target())

    for batch, threads in (0, 1), (1, 1), (7, 3), (150, 3):
        pengdnn.set_num_threads(threads)
        sizes["b"] = batch
        arrays = [floats(*(sizes[c] for c in role[0]), seed=i) for i, role in enumerate(roles)]
        count = 2 - is_weight
        actual = Executable(program, tuple(arrays[count:])).run(tuple(arrays[:count]))
        z = np.einsum(f"{left},{right}->{result}", arrays[0].astype(float), arrays[1])
        z += arrays[2].reshape([sizes[c] if c in shifted else 1 for c in result])
        assert_close(actual, z * np.tanh(z))
