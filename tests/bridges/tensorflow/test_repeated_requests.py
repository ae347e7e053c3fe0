"""A thread keeps the plan of its usual request, which must never serve an unlike one."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2

from pengdnn.bridges.tensorflow.model.serving import Server
from pengdnn.bridges.tensorflow.op_library import fallback_count
from support.arrays import floats
from support.models import export, optimized, spec, v1, variable

# More than it takes for a new shape to become the usual one.
REPEATS = 20
SIGNATURE = "serving_default"


def served(pair):
    """On the caller's thread, so that every request meets the same plan."""
    server = Server(pair.path, 1)
    nodes = server.session.graph.get_operations()
    assert any(node.type == "PengDnnRegion" for node in nodes)
    return server


def test_each_request_gets_its_own_shapes_and_values(tmp_path):
    w = variable(4, 9)
    pair = optimized(export(tmp_path, lambda x: x @ w, {"x": spec(None, None, 4)}, [w]))
    rng, fallbacks = np.random.default_rng(0), fallback_count()
    with served(pair) as server:
        for shape in (2, 3, 4), (3, 2, 4), (0, 2, 4), (2, 0, 4), (1, 1, 4):
            for _ in range(REPEATS):
                x = rng.standard_normal(shape, np.float32)
                (y,) = server.run(SIGNATURE, {"x": x})
                np.testing.assert_allclose(y, x @ w.numpy(), atol=1e-5, strict=True)
    assert fallback_count() == fallbacks


def test_a_usual_request_still_has_its_ids_checked(tmp_path):
    table = variable(9, 4)
    specs = {"ids": spec(None, dtype=tf.int64)}
    pair = optimized(export(tmp_path, lambda ids: 2 * tf.gather(table, ids), specs, [table]))
    with served(pair) as server:
        for number in range(REPEATS):
            (y,) = server.run(SIGNATURE, {"ids": np.array([number % 9])})
            np.testing.assert_array_equal(y, 2 * table.numpy()[[number % 9]])
            with pytest.raises(tf.errors.InvalidArgumentError, match=r"pengdnn.* = 9 is not in"):
                server.run(SIGNATURE, {"ids": np.array([9])})


def test_weights_that_are_fed_in_place_of_a_constant_are_packed_again(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x, w = v1.placeholder(tf.float32, (None, 40)), tf.constant(floats(40, 24))
        y = x @ w
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": y})
    with served(optimized(tmp_path / "model")) as server:
        options = config_pb2.CallableOptions(feed=[x.name, w.name], fetch=[y.name])
        run, rows = server.session._make_callable_from_options(options), floats(3, 40)
        first = floats(40, 24)
        second = first.copy()
        second[7] += 1  # Where no sample looks.
        for weights in first, second, first:
            for _ in range(REPEATS):
                np.testing.assert_allclose(run(rows, weights)[0], rows @ weights, atol=1e-4)


@pytest.mark.parametrize("is_resource", [True, False])
def test_weights_that_are_written_between_usual_requests_are_packed_again(is_resource, tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        w = v1.Variable(floats(40, 24), use_resource=is_resource)
        x, read = v1.placeholder(tf.float32, (None, 40)), tf.identity(w)
        write = v1.scatter_add(w, [13], tf.ones((1, 24))) if is_resource else v1.assign(w, 2 * w)
        session.run(w.initializer)
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": x @ w})
    rows = floats(3, 40)
    with served(optimized(tmp_path / "model")) as server:
        for _ in range(3):
            expected = rows @ server.session.run(read.name)
            for _ in range(REPEATS):
                (y,) = server.run(SIGNATURE, {"x": rows})
                np.testing.assert_allclose(y, expected, atol=1e-4)
            server.session.run(write.op.name)
