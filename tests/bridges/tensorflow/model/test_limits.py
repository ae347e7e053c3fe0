"""Graphs beyond the stated limits are refused before any work is done on them."""

from itertools import pairwise

import pytest
from tensorflow.core.protobuf import saved_model_pb2

from pengdnn import PengDNNError
from pengdnn.bridges.tensorflow.model.limits import LONGEST_PATH, MOST_NESTED_CALLS
from pengdnn.bridges.tensorflow.model.saved_model import SavedModel
from pengdnn.bridges.tensorflow.plan import Plan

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

    return model_of(folder, [call("y", "x", "f0")], list(map(function, range(depth))))


def chain(folder, op, length):
    names = ["x", *(f"n{i}" for i in range(length))]
    nodes = [{"name": b, "op": op, "input": [a], "attr": {"T": FLOAT}} for a, b in pairwise(names)]
    last = {"name": "y", "op": "MatMul", "input": names[-1:] * 2, "attr": {"T": FLOAT}}
    return model_of(folder, [*nodes, last])


def model_of(folder, nodes, functions=()):
    shape = {"shape": {"dim": [{"size": 4}] * 2}}
    x = {"name": "x", "op": "Placeholder", "attr": {"dtype": FLOAT, "shape": shape}}
    graph = {"node": [x, *nodes], "library": {"function": functions}}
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


def test_long_paths(tmp_path):
    for op, length in ("Relu", 1500), ("Identity", 100):
        assert len(Plan(chain(tmp_path, op, length)).regions) == 1
    with pytest.raises(PengDNNError, match="ends a path of over 10,000 nodes"):
        Plan(chain(tmp_path, "Relu", LONGEST_PATH))
    with pytest.raises(PengDNNError, match="hundreds of nodes in a row"):
        Plan(chain(tmp_path, "Identity", 1500))
