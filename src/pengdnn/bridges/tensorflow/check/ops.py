"""TensorFlow's ops, by what the numerical contract lets us do to their results.

The check does not ask `chains`, or a step that the optimizer overlooks would be excused here too.
"""

import tensorflow as tf

from pengdnn.bridges.tensorflow.model.body import Node

# Linear in each float operand, so the op itself can add up its terms' sizes, or count them.
SUMS = {
    *("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum"),
    *("Conv2D", "Conv3D", "DepthwiseConv2dNative", "SparseTensorDenseMatMul"),
    *("Conv2DBackpropInput", "Conv3DBackpropInputV2"),
    *("Sum", "Cumsum", "AddN", "SegmentSum", "UnsortedSegmentSum", "Bincount", "DenseBincount"),
    *("SparseSegmentSum", "SparseSegmentSumWithNumSegments"),
}
# Each with the op that counts its terms.
MEANS = {
    "Mean": "Sum",
    "SegmentMean": "SegmentSum",
    "SparseSegmentMean": "SparseSegmentSum",
    "SparseSegmentSqrtN": "SparseSegmentSum",
    "SparseSegmentMeanWithNumSegments": "SparseSegmentSumWithNumSegments",
    "SparseSegmentSqrtNWithNumSegments": "SparseSegmentSumWithNumSegments",
    "AvgPool": "AvgPool",
    "AvgPool3D": "AvgPool3D",
    "ResizeBilinear": "ResizeBilinear",
}
# Their terms cannot cancel, so their errors go with the size of the result.
OTHER_REDUCTIONS = {"Softmax", "LogSoftmax", "Prod", "Cumprod", "EuclideanNorm", "L2Loss", "LRN"}
NORMS = {"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}
REDUCTIONS = {*SUMS, *MEANS, *OTHER_REDUCTIONS, *NORMS}

ADDITIONS = {"Add", "AddV2", "Sub"}
ARITHMETIC = {*ADDITIONS, "BiasAdd", "Mul", "MulNoNan", "Square", "SquaredDifference"}
FUNCTIONS = {
    *("Div", "RealDiv", "DivNoNan", "Reciprocal", "Inv", "Xdivy", "Sqrt", "Rsqrt", "Pow"),
    *("Exp", "Expm1", "Log", "Log1p", "Xlogy", "Xlog1py", "Erf", "Erfc", "Sin", "Cos"),
    *("Sigmoid", "Tanh", "Softplus", "Softsign", "Elu", "Selu"),
}

COMPARISONS = {"Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"}
REMAINDERS = {"FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod"}
_ROUNDINGS = {"Floor", "Ceil", "Round", "Rint", "Sign"}


def is_step(node: Node) -> bool:
    """The least change in a float operand can change its result by any amount."""
    if node.op == "Cast":
        return not tf.as_dtype(node.ports[0].dtype).is_floating
    picks = ("ArgMax", "ArgMin", "TopKV2", "Bucketize", "LowerBound", "UpperBound")
    return node.op in picks or node.op in COMPARISONS | REMAINDERS | _ROUNDINGS
