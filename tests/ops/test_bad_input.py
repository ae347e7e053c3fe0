import numpy as np
import pytest

import pengdnn
from pengdnn import Linear, concat, matmul, sigmoid, softmax
from support.arrays import floats

X, W = floats(3, 4), floats(4, 4)
FROZEN = np.broadcast_to(np.float32(0), (3, 4))


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, r"x has type float64.*astype", lambda: Linear(W)(X.astype(float))),
        (TypeError, "weights_kn has type int", lambda: Linear(W.astype(int))),
        (TypeError, "b must be a NumPy or DLPack array, not list", lambda: matmul(X, [[1.0]])),
        (TypeError, r"arrays\[1\] has type >f4", lambda: concat([X, X.astype(">f4")], 0)),
        (TypeError, "post_ops must be a list", lambda: Linear(W, None, "relu")),
        (TypeError, "out must be", lambda: Linear(W)(X, out=np.zeros((3, 4)))),
        (TypeError, "unexpected keyword", lambda: Linear(W)(X, output=X)),
        (ValueError, r"x has shape \(4, 3\).*must be 4", lambda: Linear(W)(X.T)),
        (ValueError, r"weights_kn must be a \[K, N\] matrix", lambda: Linear(W[0])),
        (ValueError, r"bias has shape \(3,\)", lambda: Linear(W, floats(3))),
        (ValueError, r"x has shape \[3, 4\], but \[2, 4\]", lambda: Linear(W, floats(2, 4))(X)),
        (ValueError, r"post_ops\[1\] is not a post-op", lambda: Linear(W, None, ["relu", "rleu"])),
        (ValueError, r"post_ops\[0\] is not a post-op", lambda: matmul(X, W, None, ["scale"])),
        (ValueError, "cannot multiply", lambda: matmul(X, X)),
        (ValueError, "of bias do not broadcast", lambda: matmul(X, W, floats(3))),
        (ValueError, r"out has shape \(4, 4\)", lambda: Linear(W)(X, out=W.copy())),
        (ValueError, "out overlaps x", lambda: Linear(W)(X, out=X)),
        (ValueError, "out overlaps b", lambda: matmul(X, W, out=W[1:])),
        (ValueError, "out is read-only", lambda: sigmoid(X, out=FROZEN)),
        (ValueError, "axis 2 is out of bounds", lambda: softmax(X, 2)),
        (ValueError, r"arrays\[1\] has shape", lambda: concat([X, W], 1)),
        (ValueError, "arrays is empty", lambda: concat([], 0)),
        (ValueError, "n must be between", lambda: pengdnn.set_num_threads(0)),
    ],
)
def test_is_refused_by_name(error, message, call):
    with pytest.raises(error, match=message):
        call()
