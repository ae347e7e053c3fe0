"""The op at run time: bad requests, threads and foreign programs."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2, saved_model_pb2

from pengdnn.bridges.tensorflow.write import warm_up
from pengdnn.targets import host_target
from support.arrays import floats
from support.models import Loaded, assert_same, export, optimized, spec, v1, variable


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    table, w1, w2 = variable(100, 16), variable(20, 512), variable(512, 256)

    def model(ids, x):
        return tf.nn.relu(tf.concat([tf.gather(table, ids), x], 1) @ w1) @ w2

    specs = {"ids": spec(None, dtype=tf.int64), "x": spec(None, 4)}
    return optimized(export(tmp_path_factory.mktemp("serving"), model, specs, [table, w1, w2]))


def request(batch):
    return {"ids": np.arange(batch) % 100, "x": floats(batch, 4)}


@pytest.mark.parametrize("bad", [100, -1, 2**32, -(2**63)])
def test_the_first_bad_id_is_named(pair, bad):
    broken = request(900)
    broken["ids"][[411, 850]] = bad, 777
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=rf"indices\[411\] = {bad} is not in \[0, 100\)"
    ):
        pair.fast(broken)
    pair.assert_fused(request(900))


def test_batches_that_differ_are_an_invalid_argument(pair):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[3,\d+\].*\[4,\d+\]"):
        pair.fast({"ids": np.arange(3), "x": floats(4, 4)})


@pytest.mark.parametrize("shape", [(3, 5), (3,), (3, 4, 1), ()])
def test_shapes_that_only_python_would_check_are_an_invalid_argument(pair, shape):
    signature = pair.fast.signatures["serving_default"]
    feeds = [signature.inputs[key].name for key in ("ids", "x")]
    options = config_pb2.CallableOptions(feed=feeds, fetch=[signature.outputs["y00"].name])
    call = pair.fast.session._make_callable_from_options(options)
    with pytest.raises(tf.errors.InvalidArgumentError):
        call(np.arange(3), np.zeros(shape, np.float32))


def test_a_score_is_bit_identical_in_any_batch(pair):
    whole = request(300)
    (scores,) = pair.fast(whole)
    for rows in slice(0, 1), slice(5, 13), slice(100, 231):
        (part,) = pair.fast({key: array[rows] for key, array in whole.items()})
        np.testing.assert_array_equal(part, scores[rows])


def test_concurrent_clients_each_get_their_own_result(pair):
    requests = [request(batch) for batch in (1, 2, 9, 33, 257, 700)] * 20
    with ThreadPoolExecutor(8) as clients:
        for each, result in zip(requests, clients.map(pair.fast, requests), strict=True):
            assert_same(result, pair.stock(each))


def test_no_more_threads_than_stock(tmp_path):
    weights = [variable(128, 256, seed=seed) for seed in range(16)]
    specs = {"x": spec(None, 128)}
    pair = optimized(source := export(tmp_path, lambda x: [x @ w for w in weights], specs, weights))
    script = """
import os, sys, numpy as np, tensorflow as tf, pengdnn.tensorflow
from concurrent.futures import ThreadPoolExecutor
config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=2, inter_op_parallelism_threads=8)
with ThreadPoolExecutor(8) as clients:
    for path in sys.argv[1:]:
        session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        graph = tf.compat.v1.saved_model.load(session, ["serve"], path)
        signature = graph.signature_def["serving_default"]
        def serve(_):
            feeds = {signature.inputs["x"].name: np.ones((300, 128))}
            session.run([output.name for output in signature.outputs.values()], feeds)
            return len(os.listdir("/proc/self/task"))
        list(clients.map(serve, range(16)))
        print(max(clients.map(serve, range(64))))
        session.close()
"""
    command = [sys.executable, "-c", script, source, pair.path]
    stock, ours = map(int, subprocess.run(command, capture_output=True, check=True).stdout.split())
    assert ours <= stock
    assert pair.fast.executed_ops({"x": floats(3, 128)})["PengDnnRegion"] >= 1


def test_a_damaged_program_is_refused(pair, tmp_path):
    copy = shutil.copytree(pair.path, tmp_path / "damaged")
    model = saved_model_pb2.SavedModel.FromString((copy / "saved_model.pb").read_bytes())
    for node in model.meta_graphs[0].graph_def.node:
        if node.op == "PengDnnRegion":
            programs = node.attr["programs"].list.s
            programs[0] = programs[0][:-40] + bytes(40)
    (copy / "saved_model.pb").write_bytes(model.SerializeToString())
    with pytest.raises(tf.errors.FailedPreconditionError, match="damaged"):
        Loaded(copy)(request(1))


def test_a_model_for_another_architecture_says_so(tmp_path):
    w, other = variable(4, 9), "neon" if host_target().arch == "x86_64" else "avx2"
    pair = optimized(export(tmp_path, lambda x: x @ w, {"x": spec(None, 4)}, [w]), targets=[other])
    assert pair.report.targets == {other: False}
    with pytest.raises(tf.errors.FailedPreconditionError, match=f"compiled for {other}.*this CPU"):
        pair.fast({"x": floats(1, 4)})


def test_one_model_serves_a_mixed_fleet(tmp_path):
    w, targets = variable(4, 9), ["kunpeng920", "kunpeng920b", "avx2"]
    pair = optimized(export(tmp_path, lambda x: x @ w, {"x": spec(None, 4)}, [w]), targets=targets)
    assert list(pair.report.targets) == [*targets, "neon"]
    assert pair.report.targets["avx2"] != pair.report.targets["neon"]
    pair.assert_fused({"x": floats(3, 4)})


@pytest.mark.parametrize("is_resource", [True, False])
def test_weights_that_are_written_in_place_are_packed_again(is_resource, tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        w, x = (
            v1.Variable(floats(40, 24), use_resource=is_resource),
            v1.placeholder(tf.float32, (None, 40)),
        )
        write = v1.scatter_add(w, [13], tf.ones((1, 24))) if is_resource else v1.assign(w, 2 * w)
        session.run(w.initializer)
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": x @ w})
    pair = optimized(tmp_path / "model")
    for _ in range(3):
        pair.assert_fused({"x": floats(3, 40)})
        for side in pair.stock, pair.fast:
            side.session.run(write.op.name)


def test_warm_up_leaves_out_signatures_that_change_state(tmp_path):
    w, calls, specs = variable(4, 9), tf.Variable(0.0), {"x": spec(None, 4)}
    counting = (lambda x: x @ w + calls.assign_add(1), specs)
    source = export(tmp_path, lambda x: x @ w, specs, [w, calls], counting=counting)
    pair, request = optimized(source, {"x": floats(5, 4)}), tf.make_tensor_proto(floats(5, 4)[:1])
    assert pair.report.warm_up_signatures == ["serving_default"]
    (record,) = v1.io.tf_record_iterator(str(pair.path / warm_up.FILE))
    assert b"serving_default" in record and request.SerializeToString() in record

    (source / warm_up.FILE).parent.mkdir()
    (source / warm_up.FILE).write_bytes(b"the model's own")
    shutil.rmtree(pair.path)
    assert (optimized(source).path / warm_up.FILE).read_bytes() == b"the model's own"


def test_warm_up_leaves_out_what_would_stop_serving_from_loading(tmp_path):
    w, rows = variable(4, 9), {"x": spec(None, 4)}
    risky = {
        "ragged": (lambda x: tf.RaggedTensor.from_tensor(x @ w), rows),
        "sparse": (lambda x: tf.sparse.from_dense(x @ w), rows),
        "scalar_input": (lambda x, k: x @ w * k, rows | {"k": spec()}),
        "other_input_rows": (lambda x, b: x @ w + b, rows | {"b": spec(9)}),
        "fixed_batch": (lambda x: x @ w, {"x": spec(1, 4)}),
        "scalar_output": (lambda x: [x @ w, tf.reduce_sum(x)], rows),
        "one_output_row": (lambda x: tf.reduce_sum(x @ w, 0, keepdims=True), rows),
        "best_ten": (lambda x: tf.sort((x @ w)[:, 0])[:10], rows),
    }
    pair = optimized(export(tmp_path, lambda x: x @ w, rows, [w], **risky))
    assert not pair.report.skipped_signatures
    assert pair.report.warm_up_signatures == ["serving_default"]
    assert len(list(v1.io.tf_record_iterator(str(pair.path / warm_up.FILE)))) == 1


@pytest.mark.parametrize("is_resource", [True, False])
def test_tables_that_are_replaced_or_written_are_seen(is_resource, tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        table = v1.Variable(floats(9, 4), use_resource=is_resource)
        ids = v1.placeholder(tf.int64, (None,))
        writes = v1.scatter_add(table, [1], tf.ones((1, 4))), v1.assign(table, 3 * table)
        session.run(table.initializer)
        outputs = {"y": 2 * tf.gather(table, ids)}
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"ids": ids}, outputs)
    pair, seen = optimized(tmp_path / "model"), set()
    for write in writes * 2:
        seen.add(pair.assert_fused({"ids": [1]})[0].sum())
        for side in pair.stock, pair.fast:
            side.session.run(write.op.name)
    assert len(seen) == 4
