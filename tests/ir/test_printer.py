from pengdnn import ir
from pengdnn.ir.printer import printed
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.passes.fusion import fuse


def test_a_fused_layer():
    build = ir.Builder()
    x = build.input("x", DType.F32, (symbol("b"), symbol("k")))
    y = build.matmul(x, build.input("w", DType.F32, (3, 2), is_weight=True))
    graph = build.graph(build.apply("relu", build.apply("add", y, 0.5)))
    assert printed(fuse(graph)).splitlines() == [
        "v0: f32[b, k] = Input(name='x')",
        "w1: f32[3, 2] = Weight(name='w')",
        "v2: f32[b, 3] = Assume(v0)",
        "v3: f32[b, 2] = MatMul(v2, w1) then relu(add(it, 0.5))",
        "check k == 3",
        "return v3",
    ]


def test_text_grows_with_the_formula_and_not_with_its_tree():
    build = ir.Builder()
    x = build.input("x", DType.F32, (4,))
    for _ in range(40):
        x = build.apply("mul", x, x)
    text = printed(fuse(build.graph(x)))
    assert "mul(t38, t38) where t0 = mul(v0, v0); t1 = mul(t0, t0);" in text and len(text) < 2000
