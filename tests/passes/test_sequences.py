"""What the passes leave of sequence models. tests/kernels/test_cases.py checks their values."""

from functools import partial

import pytest

from pengdnn import ir
from pengdnn.compiler import schedule_of
from pengdnn.ir.ops.ranking import TopKOfProduct
from pengdnn.ir.ops.sequences import Attention, Prefix
from pengdnn.ir.printer import printed
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import substitute, symbols_in
from pengdnn.ops.attention import attention_graph
from pengdnn.targets import host_target
from support.cases import sequences
from support.graphs import each_run


def test_the_last_block_has_one_query_and_the_others_stop_at_it():
    graph = sequences.last_position_of_causal_layers().graph()
    assert [value.shape[1] for value in each_run(graph, Attention)] == [1]
    assert not each_run(graph, ir.MatMul)
    assert {type(value.op.inner) for value in each_run(graph, Prefix)} >= {ir.MatMul, Attention}


def test_the_inputs_product_leaves_a_loop_and_skips_the_padding():
    graph = sequences.gru_with_lengths().graph()
    assert [value.shape[2] for value in each_run(graph, Prefix)] == [27]
    assert "MatMul(v0" in printed(schedule_of(graph, host_target()).graph).partition("body=")[2]


def test_a_top_k_makes_its_own_scores():
    graph = sequences.best_of_a_product_without_the_seen().graph()
    assert each_run(graph, TopKOfProduct) and not each_run(graph, ir.MatMul)


def evaluated(size, length):
    sizes = {atom: length if atom.text in "mn" else 8 for atom in symbols_in(size)}
    return substitute(size, sizes)


@pytest.mark.parametrize("masking", [None, (DType.BOOL, (False, True, True, False))])
@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_at_length_8192_needs_little_scratch(masking, is_causal):
    plan = schedule_of(attention_graph(2, 64, 64, masking, is_causal), host_target())
    scratch = [stage.arena.bytes + stage.workspace_bytes for stage in plan.stages]
    for size in *scratch, plan.rounds[0].shared.bytes:
        bytes_at = partial(evaluated, size)
        assert bytes_at(8192) < 2**20 and bytes_at(16384) <= 2 * bytes_at(8192)
