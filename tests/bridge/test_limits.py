"""Graphs beyond the stated limits are refused before any work is done on them."""

import pytest
from tensorflow.core.protobuf import saved_model_pb2

from pengdnn import PengDNNError
from pengdnn.bridges.tensorflow.limits import MOST_NESTED_CALLS
from pengdnn.bridges.tensorflow.plan import Plan
from pengdnn.bridges.tensorflow.saved_model import SavedModel

FLOAT = {"type": "DT_FLOAT"}


def nested(folder, depth, calls_each=1, innermost=None):
    """Function i calls function i + 1 so many times in a row."""

    def call(name, operand, callee):
        types = {"list": {"type": ["DT_FLOAT"]}}
        attr = {"f": {"func": {"name": callee}}, "Tin": types, "Tout": types}
        return {"name": name, "op": "PartitionedCall", "input": [operand], "attr": attr}

    def function(level):
        callee = f"f{level + 1}" if level + 1 < depth else innermost
        tensors = ["x", *(f"call{i}:output:0" for i in range(calls_each if callee else 0))]
        return {
            "signature": {
                "name": f"f{level}",
                "input_arg": [{"name": "x", **FLOAT}],
                "output_arg": [{"name": "y", **FLOAT}],
            },
            "node_def": [call(f"call{i}", x, callee) for i, x in enumerate(tensors[:-1])],
            "ret": {"y": tensors[-1]},
        }

    nodes = [{"name": "x", "op": "Placeholder", "attr": {"dtype": FLOAT}}, call("y", "x", "f0")]
    graph = {"node": nodes, "library": {"function": list(map(function, range(depth)))}}
    signature = {"inputs": {"x": {"name": "x:0"}}, "outputs": {"y": {"name": "y:0"}}}
    meta_graph = {"graph_def": graph, "signature_def": {"serving_default": signature}}
    return SavedModel(folder, saved_model_pb2.SavedModel(meta_graphs=[meta_graph]))


def test_nesting_works_up_to_its_limit(tmp_path):
    assert Plan(nested(tmp_path, MOST_NESTED_CALLS)).nodes_before > 0
    for depth in MOST_NESTED_CALLS + 1, 3000:
        with pytest.raises(PengDNNError, match="nests its functions over 100 deep"):
            Plan(nested(tmp_path, depth))


def test_a_small_file_that_stands_for_a_vast_graph(tmp_path):
    with pytest.raises(PengDNNError, match=r"over [\d,]+ nodes, counting those that its calls run"):
        Plan(nested(tmp_path, 60, calls_each=2))


def test_recursion(tmp_path):
    with pytest.raises(PengDNNError, match="calls itself"):
        Plan(nested(tmp_path, 3, innermost="f1"))
