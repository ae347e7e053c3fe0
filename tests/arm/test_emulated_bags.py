import numpy as np
import pytest

from arm.emulator import CPUS, ProgramError, run_program
from pengdnn.compiler import compile_graph
from pengdnn.jit.dtypes import DType
from pengdnn.ops.embedding import bags_graph
from pengdnn.targets import TARGETS

BAD = {
    r"\[1\] = 3 is not": ([0, 3], [0, 0, 2]),
    r"\[0\] = -1 is not": ([-1, 3], [0, 0, 2]),
    rf"\[1\] = {2**32} is not": ([0, 2**32], [0, 0, 2]),
    "the offsets of ids": ([0, 2], [0, 2, 0]),
}


@pytest.mark.parametrize("target", [name for name, t in TARGETS.items() if t.arch == "aarch64"])
def test_names_a_bad_id_or_offset(target):
    vectors = tuple((name, (DType.I64, (None,))) for name in ("ids", "offsets"))
    graph = bags_graph((DType.F32, 2, True), vectors, "mean", DType.F32)
    program, table = compile_graph(graph, TARGETS[target]), np.ones((3, 2), np.float32)
    for message, arrays in BAD.items():
        with pytest.raises(ProgramError, match=message):
            run_program(CPUS[target], [program], [(table, *map(np.array, arrays))])
