import numpy as np
import pytest
import scipy.sparse

import pengdnn
from pengdnn import Linear, concat, elementwise, embedding_bag, layer_norm, matmul, sigmoid, softmax
from support.arrays import floats

X, W = floats(3, 4), floats(4, 4)
FROZEN = np.broadcast_to(np.float32(0), (3, 4))
IDS, OFFSETS = np.array([0, 2]), np.array([0, 0, 2])
CSR = scipy.sparse.csr_array(X)
REPEATED = np.lib.stride_tricks.as_strided(floats(4), (3, 4), (0, 4))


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
        (TypeError, r"x has type float64.*astype\(numpy.float32", lambda: softmax(X.astype(float))),
        (TypeError, "dtype must be float32, bfloat16 or float16", lambda: sigmoid(X, dtype=float)),
        (TypeError, "out must be an array of float32", lambda: sigmoid(X, out=X.astype("f2"))),
        (TypeError, "axis must be an integer", lambda: softmax(X, None)),
        (ValueError, "out has a stride of 0", lambda: sigmoid(X, out=REPEATED)),
        (ValueError, "out overlaps x", lambda: sigmoid(W, out=W.T)),
        (ValueError, "out overlaps x", lambda: layer_norm(W[1:], out=W[:3])),
        (ValueError, "out overlaps x", lambda: pengdnn.reduce("sum", W, 0, out=W[0])),
        (ValueError, "function must be one of abs", lambda: elementwise("rleu", X)),
        (TypeError, "clip takes 3 operands, not 1", lambda: elementwise("clip", X)),
        (TypeError, "relu takes 1 operand, not 0", lambda: elementwise("relu")),
        (TypeError, r"operands\[0\] has type int64", lambda: elementwise("exp", IDS)),
        (TypeError, r"operands\[1\] has type int64", lambda: elementwise("add", X, IDS)),
        (TypeError, r"operands\[1\] is 0.5", lambda: elementwise("add", IDS, 0.5)),
        (ValueError, "does not fit int64", lambda: elementwise("add", IDS, 2**63)),
        (ValueError, r"operands\[1\] has shape \(4, 4\)", lambda: elementwise("add", X, W)),
        (ValueError, r"shift has shape \(3,\)", lambda: layer_norm(X, None, floats(3))),
        (ValueError, "eps must be", lambda: layer_norm(X, eps=-1)),
        (ValueError, "x has shape", lambda: layer_norm(np.float32(1))),
        (ValueError, "groups must be a divisor of the 4", lambda: pengdnn.group_norm(X, 3)),
        (TypeError, "variance must be", lambda: pengdnn.batch_norm(X, W[0], None)),
        (ValueError, "names an axis twice", lambda: pengdnn.reduce("sum", X, [1, -1])),
        (ValueError, "no max of nothing", lambda: pengdnn.reduce("max", X[:0])),
        (ValueError, "axes must list each", lambda: pengdnn.reorder(X, [0, 0])),
        (TypeError, "ids has type float32", lambda: pengdnn.embedding(X, X)),
        (ValueError, "table must be a matrix", lambda: pengdnn.embedding(X[0], IDS)),
        (ValueError, "not from quantize_rows", lambda: pengdnn.embedding(X.astype("B"), IDS)),
        (ValueError, "row 0 of table", lambda: pengdnn.quantize_rows(X * np.float32(np.inf))),
        (ValueError, "mode must be one of", lambda: embedding_bag(X, IDS, OFFSETS, "median")),
        (ValueError, "ids has shape", lambda: embedding_bag(X, IDS)),
        (ValueError, "offsets has shape", lambda: embedding_bag(X, IDS, OFFSETS[:0])),
        (ValueError, "weights has shape", lambda: embedding_bag(X, IDS, OFFSETS, "sum", W[0])),
        (ValueError, r"offsets\[2\] = 0", lambda: embedding_bag(X, IDS, np.array([0, 2, 0]))),
        (ValueError, r"offsets\[1\] = 3", lambda: embedding_bag(X, IDS, np.array([0, 3]))),
        (ValueError, r"offsets\[0\] = -1", lambda: embedding_bag(X, IDS, np.array([-1, 2]))),
        (TypeError, r"a must be .*tocsr", lambda: pengdnn.sparse_matmul(CSR.tocoo(), W)),
        (TypeError, "a has type float64", lambda: pengdnn.sparse_matmul(CSR.astype(float), W)),
        (ValueError, "cannot multiply b", lambda: pengdnn.sparse_matmul(CSR, X)),
    ],
)
def test_is_refused_by_name(error, message, call):
    for good in sigmoid, softmax, layer_norm:  # After which such calls skip the checks in Python.
        good(X)
    embedding_bag(X, IDS, OFFSETS)
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("bad", [3, -1, 2**32])
def test_a_bad_id_is_named(bad):
    ids, message = np.array([0, bad]), rf"\[1\] = {bad} is not in \[0, 3\)"
    with pytest.raises(IndexError, match=message):
        embedding_bag(X, ids, OFFSETS)
    with pytest.raises(IndexError, match=message):
        pengdnn.embedding(X, ids)


def test_tensors_that_dlpack_cannot_describe():
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError, match=r"x cannot be read.*detach"):
        sigmoid(torch.ones(2, requires_grad=True))
    with pytest.raises(TypeError, match="resolve_neg"):
        sigmoid(torch.tensor([1j]).conj().imag)
