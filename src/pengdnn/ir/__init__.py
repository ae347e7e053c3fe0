"""The neutral graph: values, the ops that make them, and the builder."""

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.graph import Check, Graph, Output
from pengdnn.ir.ops.elementwise import Constant, Map, TakesPostOps
from pengdnn.ir.ops.joins import Assembly, Concat, Repeat, Store
from pengdnn.ir.ops.lookups import Gather
from pengdnn.ir.ops.products import MatMul, Packed, RectifiedMatMul, WithWideCopy
from pengdnn.ir.ops.reductions import Reduce, Softmax
from pengdnn.ir.ops.sources import Input, Iota, Result
from pengdnn.ir.ops.views import Assume, Expand, Reshape, Slice, Transpose
from pengdnn.ir.value import Op, Tile, Type, Value, ViewOp, in_order

__all__ = [
    "Assembly",
    "Assume",
    "Builder",
    "Check",
    "Concat",
    "Constant",
    "Expand",
    "Gather",
    "Graph",
    "Input",
    "Iota",
    "Map",
    "MatMul",
    "Op",
    "Output",
    "Packed",
    "RectifiedMatMul",
    "Reduce",
    "Repeat",
    "Reshape",
    "Result",
    "Slice",
    "Softmax",
    "Store",
    "TakesPostOps",
    "Tile",
    "Transpose",
    "Type",
    "Unsupported",
    "Value",
    "ViewOp",
    "WithWideCopy",
    "in_order",
]
