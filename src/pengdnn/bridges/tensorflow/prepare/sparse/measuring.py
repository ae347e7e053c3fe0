"""Turns a sparse tensor's dense shape, which is data, into sizes that regions can work with."""

from pengdnn.bridges.tensorflow.model.body import Node, Tensor
from pengdnn.bridges.tensorflow.prepare.sparse.grids import GridWriter

_SHAPE_INPUTS = {"SparseReshape": 1, "SparseFillEmptyRows": 2, "SparseTensorDenseMatMul": 2}


def dense_shapes(served: list[Node]) -> set[Tensor]:
    """Where each sparse tensor's shape comes from."""
    nodes, found = {node.name: node for node in served}, set()
    for node in served:
        if node.op in _SHAPE_INPUTS:
            shape = node.inputs[_SHAPE_INPUTS[node.op]]
            while nodes[shape.node].op == "Identity" and nodes[shape.node].inputs[0].node in nodes:
                (shape,) = nodes[shape.node].inputs
            found.add(shape)
    return found


def measured(write: GridWriter, shape: Tensor) -> Tensor:
    """The same numbers, read off an empty tensor that TensorFlow makes with them."""
    if write.analysis.known(shape) is not None or write.shape(shape) != (2,):
        return shape
    sizes = write.concat([shape, write.sizes([0])], 0)
    empty = write.op("Fill", sizes, False, rank=3)
    return write.exactly(shape, write.op("StridedSlice", write.dense_shape(empty), [0], [-1], [1]))
