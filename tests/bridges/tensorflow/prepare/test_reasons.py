"""A loop or a sparse node that stays says what is really in the way."""

import numpy as np
import pytest
import tensorflow as tf

from pengdnn.bridges.tensorflow.model.saved_model import read_model
from pengdnn.bridges.tensorflow.plan import Plan
from support.models import export, spec, variable

TABLE, SQUARE = variable(9, 4), variable(4, 4)
COUNTER = tf.Variable(0.0)


def reasons(folder, model, **specs):
    plan = Plan(read_model(export(folder, model, specs, [TABLE, SQUARE, COUNTER])))
    return {stay.op.removeprefix("Stateless"): stay.reason for stay in plan.stays}


def looped(step, length=lambda x: tf.shape(x)[1]):
    def model(x):
        def body(i, state, states):
            state = step(state @ SQUARE + x[:, i])
            return i + 1, state, states.write(i, state)

        start = 0, x[:, 0], tf.TensorArray(tf.float32, tf.shape(x)[1])
        return tf.while_loop(lambda i, *_: i < length(x), body, start)[2].stack() * 2

    return model


@pytest.mark.parametrize(
    ("step", "steps", "reason"),
    [
        (tf.tanh, None, "its length depends on the request"),
        (tf.asinh, 3, "in it, Asinh stays, as there is no kernel for this op"),
        (lambda x: x + COUNTER.assign_add(1), 3, "AssignAddVariableOp in it has an effect"),
    ],
)
def test_loops(step, steps, reason, tmp_path):
    found = reasons(tmp_path, looped(step), x=spec(None, steps, 4))
    assert found["While"].startswith(reason)
    for op in "TensorListReserve", "TensorListStack":
        assert reason in found[op]


def test_a_loop_that_is_too_long(tmp_path, monkeypatch):
    monkeypatch.setattr("pengdnn.bridges.tensorflow.prepare.unrolling._MOST_NODES", 100)
    assert "over 100 nodes" in reasons(tmp_path, looped(tf.tanh), x=spec(None, 50, 4))["While"]


def test_rows_that_depend_on_the_data(tmp_path):
    def model(ids):
        where = tf.where(ids >= 0)
        return tf.sparse.segment_sum(TABLE, tf.gather_nd(ids, where), where[:, 0]) @ SQUARE

    found = reasons(tmp_path, model, ids=spec(None, 2, dtype=tf.int64))
    assert found["SparseSegmentSum"].startswith("its number of rows depends on the data")
    assert found["Where"] == f"SparseSegmentSum stays, as {found['SparseSegmentSum']}"


def test_an_op_with_no_dense_form_is_blamed_before_and_after(tmp_path):
    def model(ids):
        sparse = tf.sparse.from_dense(ids)
        sparse = sparse.with_values(tf.bitwise.invert(sparse.values))
        return tf.sparse.to_dense(sparse) * 2

    found = reasons(tmp_path, model, ids=spec(None, 2, dtype=tf.int64))
    assert found["Where"] == found["SparseToDense"]
    assert found["Where"] == "Invert stays, as it reads a sparse tensor, and has no dense form"


def test_too_many_partitions(tmp_path):
    def model(ids):
        parts = [tf.constant(np.full((1, 4), i, np.float32)) for i in range(9)]
        return tf.nn.embedding_lookup(parts, ids) @ SQUARE

    found = reasons(tmp_path, model, ids=spec(None, dtype=tf.int64))
    assert found["DynamicPartition"] == "it has over 8 parts"
    assert "over 8 parts" in found["ParallelDynamicStitch"]
