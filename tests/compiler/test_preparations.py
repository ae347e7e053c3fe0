from support.arrays import assert_close, floats
from support.graphs import ROWS, traced


def test_weights_of_one_shape_are_packed_apart(our_kernel_runs):
    x, w = floats(ROWS, 12), floats(12, 12)
    _, result = traced(lambda b, x, v, w: [b.matmul(b.matmul(x, v), w)], [x], [w, -w])
    assert_close(result, x @ w @ -w)
