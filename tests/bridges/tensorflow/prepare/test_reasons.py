"""A loop that stays says what is really in the way."""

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
        (lambda x: x - tf.reduce_mean(x, 0), None, "its rows depend on each other"),
        (tf.asinh, 3, "in it, there is no kernel for Asinh"),
        (lambda x: x + COUNTER.assign_add(1), 3, "it uses a variable that may change"),
    ],
)
def test_loops(step, steps, reason, tmp_path):
    found = reasons(tmp_path, looped(step), x=spec(None, steps, 4))
    assert found["While"].startswith(reason)
    for op in "TensorListReserve", "TensorListStack":
        assert reason in found[op]


def test_a_loop_that_is_too_long_to_unroll_needs_no_unrolling(tmp_path, monkeypatch):
    monkeypatch.setattr("pengdnn.bridges.tensorflow.prepare.unrolling._MOST_NODES", 100)
    assert not reasons(tmp_path, looped(tf.tanh), x=spec(None, 50, 4))
