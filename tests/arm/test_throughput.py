"""The GEMM's inner loop in LLVM's scheduling models: a check for regressions, not a timing."""

import re
import subprocess

import pytest

from pengdnn.targets import TARGETS
from support.assembly import main_tile_loops

ITERATIONS = 200
# LLVM has no model of the 920B or the 950. Neoverse V1 has their four NEON or two SVE pipes.
MODELS = {
    "avx2": ["znver3"],
    "avx512": ["skylake-avx512", "icelake-server"],
    "neon": ["tsv110", "neoverse-v1"],
    "sve128": ["neoverse-n2", "neoverse-v2"],
    "sve256": ["neoverse-v1"],
    "sve512": ["a64fx"],
    "kunpeng920": ["tsv110"],
    "kunpeng920b": ["neoverse-v1"],
    "kunpeng950": ["neoverse-v1"],
}


def mca_figure(name, instructions, target, model):
    options = [f"-mtriple={target.arch}", f"-mcpu={model}", f"-iterations={ITERATIONS}"]
    process = subprocess.run(
        ["llvm-mca-22", *options], input="\n".join(instructions), capture_output=True, text=True
    )
    assert process.returncode == 0 and not process.stderr, process.stderr
    return float(re.search(rf"{name}:\s+([\d.]+)", process.stdout)[1])


def fmas_per_cycle(loop, target, model):
    cycles = mca_figure("Total Cycles", loop.instructions, target, model)
    return len(loop.fmas) * ITERATIONS / cycles


@pytest.mark.parametrize(
    ("name", "model"), [(name, model) for name in TARGETS for model in MODELS[name]]
)
def test_the_main_tile_is_within_5_percent_of_the_fma_limit(name, model):
    target = TARGETS[name]
    loops = main_tile_loops(target)
    assert loops
    # What the model's pipes allow for the FMAs alone, whatever depends on what.
    fmas = loops[0].fmas
    limit = len(fmas) / mca_figure("Block RThroughput", fmas, target, model)
    reached = min(fmas_per_cycle(loop, target, model) for loop in loops)
    print(f"\n{name} on {model}: {reached:.2f} of {limit:.2f} FMAs a cycle")
    assert 0.95 * limit <= reached <= limit
