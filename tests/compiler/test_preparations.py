from support.arrays import assert_close, floats
from support.graphs import ROWS, traced


def test_weights_of_one_shape_are_packed_apart(our_kernel_runs):
    x, w = floats(ROWS, 12), floats(12, 12)
    _, results = traced(lambda b, x, *ws: [b.matmul(x, each) for each in ws], [x], [w, -w])
    assert_close(results[0], x @ w)
    assert_close(results[1], x @ -w)
