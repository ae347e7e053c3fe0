"""A resized request must hold together, or TensorFlow's own kernels read out of bounds."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from pengdnn.bridges.tensorflow.check.samples import with_rows

LISTS = [[7, 8], [], [9, 5, 6]]
VALUES, FREE = np.array([7, 8, 9, 5, 6]), tf.TensorShape([None]).as_proto()


def resized(rows, **request):
    inputs = {key: SimpleNamespace(tensor_shape=FREE) for key in request}
    return with_rows(request, SimpleNamespace(inputs=inputs), rows)


@pytest.mark.parametrize("rows", [0, 1, 2, 11])
@pytest.mark.parametrize(("form", "cuts"), [("splits", [0, 2, 2, 5]), ("lengths", [2, 0, 3])])
def test_lists_keep_their_items(form, cuts, rows):
    new = resized(rows, ids=VALUES, w=VALUES / 2, cuts=np.int32(cuts), x=np.arange(3.0))
    ragged = getattr(tf.RaggedTensor, f"from_row_{form}")(new["ids"], new["cuts"])
    assert ragged.to_list() == (LISTS * 4)[:rows] and new["cuts"].dtype == np.int32
    assert new["x"].tolist() == ([0, 1, 2] * 4)[:rows] and (new["w"] == new["ids"] / 2).all()


def test_lists_that_cannot_be_told_apart_are_not_resized():
    assert not resized(1, a=VALUES, b=VALUES, i=np.array([0, 2, 5]), j=np.array([0, 4, 5]))
