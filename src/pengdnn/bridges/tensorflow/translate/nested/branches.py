"""An If whose branches are cheap computes both, and selects. One that only asserts is a check."""

from pengdnn import ir
from pengdnn.bridges.tensorflow.model.body import Library
from pengdnn.bridges.tensorflow.translate.nested.frames import (
    Frame,
    Outer,
    arguments_of,
    function_of,
)
from pengdnn.bridges.tensorflow.translate.ops import Call
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.ops.numbers import Listed
from pengdnn.jit.dtypes import DType

_CHEAP = ir.Map, ir.ViewOp, ir.Concat, ir.Repeat, ir.Reduce, ir.Softmax, ir.Iota, Listed


def translate_branches(call: Call, library: Library) -> list[Value]:
    call.ignore("then_branch", "else_branch", "output_shapes", "Tin")
    build, condition = call.build, call.scalar(0)
    if condition.dtype is not DType.BOOL:
        raise Unsupported("its condition is not a flag")
    operands, sides = [Outer(call.tensors, tensor) for tensor in call.node.inputs[1:]], []
    for name, is_skipped in (
        ("then_branch", build.apply("not", condition)),
        ("else_branch", condition),
    ):
        body = function_of(call.node, name, library, may_check=True)
        given = dict(zip(arguments_of(body), operands, strict=True))
        frame = Frame(build, body.nodes, given, lambda *_: None)
        sides.append(list(map(frame.value, body.results)))
        for node in (node for node in body.nodes.values() if node.op == "Assert"):
            holds = build.apply("or", is_skipped, Call(node, frame).scalar(0))
            build.require_number(build.cast(holds, DType.I64), 1, "an assertion does not hold")
        own = (
            x for x in ir.in_order(sides[-1], frame.borders.__contains__) if x not in frame.borders
        )
        if not all(isinstance(x.op, _CHEAP) for x in own):
            raise Unsupported(
                "a branch has a product, a lookup or other work that is worth skipping"
            )
    what = "its branches differ in shape"
    pairs = ((a, build.assume(b, a.shape, what)) for a, b in zip(*sides, strict=True))
    return [a if a is b else build.apply("select", condition, a, b) for a, b in pairs]
