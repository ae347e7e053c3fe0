"""A session does not enforce static shapes. Whatever comes gets stock's reply, or its refusal."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2

from pengdnn.bridges.tensorflow.op_library import fallback_count
from support.arrays import floats
from support.models import Loaded, assert_same, export, optimized, spec, v1, variable

KERNELS, FALLBACK, REFUSED = "our kernels", "the fallback", "refused"
layers, fc = keras.layers, tf.feature_column


def outcome(pair, request, signature="serving_default", fast=None):
    """Asserts that both models do the same, and returns how ours did it."""
    stock, fast = (unchecked(model, signature) for model in (pair.stock, fast or pair.fast))
    try:
        expected = stock(request)
    except tf.errors.OpError as refusal:
        with pytest.raises(type(refusal)):
            fast(request)
        return REFUSED
    before = fallback_count()
    assert_same(fast(request), expected)
    return FALLBACK if fallback_count() > before else KERNELS


def unchecked(model, signature="serving_default"):
    """As TensorFlow Serving calls it. Python's `Session.run` would check the feeds' shapes."""
    signature = model.signatures[signature]
    inputs, outputs = (sorted(side.items()) for side in (signature.inputs, signature.outputs))
    options = config_pb2.CallableOptions(
        feed=[info.name for _, info in inputs], fetch=[info.name for _, info in outputs]
    )
    run = model.session._make_callable_from_options(options)
    return lambda request: run(
        *(np.asarray(request[key], tf.as_dtype(i.dtype).as_numpy_dtype) for key, i in inputs)
    )


def ids(*shape):
    return np.random.default_rng(shape).integers(0, 9, shape)


def words(*shape):
    return np.array([b"", b"red", b"green", b"blue"], object)[ids(*shape) % 4]


@pytest.fixture(scope="module")
def ranker(tmp_path_factory):
    keras.utils.set_random_seed(0)
    user, item, hour = (keras.Input((1,), dtype="int64", name=n) for n in ("user", "item", "hour"))
    city, price = keras.Input((1,), dtype="string", name="city"), keras.Input((1,), name="price")

    def embedded(x):
        return layers.Embedding(9, 4, embeddings_initializer="he_normal")(x)

    both = layers.Concatenate(axis=1)([embedded(user), embedded(item)])
    hashed, crossed = layers.Hashing(9)(city), layers.HashedCrossing(9)((hour, city))
    parts = [layers.Flatten()(x) for x in (both, embedded(hashed), embedded(crossed))]
    x = layers.Concatenate()([*parts, layers.Reshape((1,))(price)])
    y = layers.Dense(1, "sigmoid")(layers.Dense(8, "relu")(x))
    path = tmp_path_factory.mktemp("ranker") / "model"
    keras.Model([user, item, hour, city, price], y).export(str(path), verbose=False)
    return optimized(path, ranker_request(5))


def ranker_request(batch, *flat):
    request = {name: (ids(batch, 1) + i) % 9 for i, name in enumerate(("user", "item", "hour"))}
    request |= {"city": words(batch, 1), "price": floats(batch, 1)}
    return request | {name: request[name][:, 0] for name in flat}


@pytest.mark.parametrize("flat", [(), ("user", "item"), ("price",), ("user", "item", "price")])
def test_vectors_for_keras_columns_run_our_kernels(ranker, flat):
    for batch in 1, 4, 37:
        assert outcome(ranker, ranker_request(batch, *flat)) == KERNELS


def test_any_mix_of_vectors_and_columns(ranker):
    names = list(ranker_request(1))
    mixes = (mix for count in range(6) for mix in itertools.combinations(names, count))
    assert {outcome(ranker, ranker_request(4, *mix)) for mix in mixes} >= {KERNELS, REFUSED}


def test_an_empty_batch_through_a_hashed_crossing(tmp_path):
    a, b = (keras.Input((1,), dtype="int64", name=name) for name in "ab")
    rows = layers.Embedding(9, 4)(layers.HashedCrossing(9)((a, b)))
    keras.Model([a, b], layers.Dense(3, "tanh")(rows)).export(str(tmp_path / "m"), verbose=False)
    pair = optimized(tmp_path / "m")
    assert outcome(pair, {"a": ids(3, 1), "b": ids(3, 1)}) == KERNELS
    empty = {"a": ids(0, 1), "b": ids(0, 1)}
    assert outcome(pair, empty) == FALLBACK

    stock, fast = (tf.saved_model.load(str(path)) for path in (tmp_path / "m", pair.path))
    replies = [model.signatures["serving_default"](**empty).values() for model in (fast, stock)]
    assert_same(*replies)


@pytest.fixture(scope="module")
def assorted(tmp_path_factory):
    """One signature for each way in which a shape can matter."""
    table, w, square = variable(9, 4), variable(4, 3), variable(4, 4)
    column, rows = spec(None, 1), spec(None, 4)
    numbers = spec(None, 1, dtype=tf.int64)

    def looked_up(ids):
        return tf.tanh(tf.gather(table, ids) @ w)

    def pooled(ids):
        return tf.tanh(tf.reduce_sum(tf.gather(table, ids), 1) * 2)

    def broadcast(x, y):
        return tf.tanh(x * (y @ square) + 1)

    def counted(x, y):  # The width of y is a constant in the program, which never reads y.
        return tf.tanh(x @ w) / tf.cast(tf.shape(y)[1], tf.float32)

    def mirrored(x):  # Grappler would drop the reversal, if our op promised it a column.
        return tf.reverse(tf.asinh(tf.tanh(tf.exp(x) + 1)), [1])

    def stable(x):
        return tf.math.log(tf.nn.softmax(x * 2 + 1))

    def looped(x):
        def step(i, state):
            return i + 1, tf.tanh(state @ square + x[:, i])

        return tf.while_loop(lambda i, _: i < tf.shape(x)[1], step, (0, x[:, 0]))[1] * 2

    def spelled(ids):  # The reshape does nothing to a column, but TensorFlow reads its result.
        where, shape = tf.where(ids >= 0), tf.shape(ids, tf.int64)
        sparse = tf.SparseTensor(where, tf.gather_nd(ids, where), shape)
        rows = tf.sparse.reshape(sparse, [-1, 1]).indices[:, 0]
        return [tf.strings.as_string(rows), tf.tanh(tf.gather(table, tf.sparse.to_dense(sparse)))]

    signatures = {
        "spelled": (spelled, {"ids": numbers}),
        "pooled": (pooled, {"ids": numbers}),
        "broadcast": (broadcast, {"x": column, "y": rows}),
        "counted": (counted, {"x": rows, "y": rows}),
        "mirrored": (mirrored, {"x": column}),
        "stable": (stable, {"x": spec(None, 3)}),
        "looped": (looped, {"x": spec(None, 3, 4)}),
    }
    folder = tmp_path_factory.mktemp("assorted")
    return optimized(export(folder, looked_up, {"ids": numbers}, [table, w, square], **signatures))


@pytest.mark.parametrize(
    ("signature", "inputs", "expected"),
    [
        ("serving_default", {"ids": ids(5)}, KERNELS),  # The output loses its axis too.
        ("serving_default", {"ids": ids(5, 2)}, FALLBACK),
        ("serving_default", {"ids": ids(2, 1, 3)}, FALLBACK),
        ("serving_default", {"ids": 3}, REFUSED),
        ("serving_default", {"ids": [[1, 9]]}, REFUSED),
        ("pooled", {"ids": ids(5, 1)}, KERNELS),
        ("pooled", {"ids": ids(5)}, FALLBACK),  # Another axis is summed.
        ("broadcast", {"x": floats(4, 1), "y": floats(4, 4)}, KERNELS),
        ("broadcast", {"x": floats(4), "y": floats(4, 4)}, FALLBACK),  # It scales the columns.
        ("broadcast", {"x": floats(5), "y": floats(5, 4)}, REFUSED),
        ("broadcast", {"x": 2.0, "y": floats(5, 4)}, FALLBACK),
        ("counted", {"x": floats(2, 4), "y": floats(7, 4)}, KERNELS),
        ("counted", {"x": floats(2, 4), "y": floats(2, 9)}, FALLBACK),
        ("mirrored", {"x": floats(2, 8)}, FALLBACK),
        ("stable", {"x": 100 * floats(2, 5)}, FALLBACK),
        ("spelled", {"ids": ids(3, 2)}, FALLBACK),
        ("looped", {"x": floats(2, 3, 4)}, KERNELS),
        ("looped", {"x": floats(2, 7, 4)}, FALLBACK),
        ("looped", {"x": floats(2, 1, 4)}, FALLBACK),
    ],
)
def test_other_shapes(assorted, signature, inputs, expected):
    assert outcome(assorted, inputs, signature) == expected


@pytest.mark.parametrize("inter_op_threads", [-1, 1])
def test_the_fallback_needs_no_second_thread(assorted, inter_op_threads):
    config = v1.ConfigProto(
        inter_op_parallelism_threads=inter_op_threads,
        use_per_session_threads=inter_op_threads > 0,
        operation_timeout_in_ms=60_000,
    )
    fast = Loaded(assorted.path, config)
    requests = [{"x": floats(2, steps, 4)} for steps in range(1, 9)] * 3
    with ThreadPoolExecutor(4) as clients:
        replies = list(clients.map(unchecked(fast, "looped"), requests))
    for request, reply in zip(requests, replies, strict=True):
        assert_same(reply, unchecked(assorted.stock, "looped")(request))
    # The callable above is gone by now, and the kernel is not.
    assert outcome(assorted, requests[0], "looped", fast) == FALLBACK


def saved(path, inputs, y):
    with v1.Session() as session:
        for seed, each in enumerate(v1.global_variables()):
            session.run(each.initializer, {each.initial_value: floats(*each.shape, seed=seed)})
        v1.saved_model.simple_save(session, str(path), inputs, {"y": y}, v1.tables_initializer())
    return path


def test_reference_variables_and_a_large_constant(tmp_path):
    constant = floats(5000, 8)
    with tf.Graph().as_default():
        x = v1.placeholder(tf.int64, (None, 2))
        w = v1.get_variable("w", (8, 3), use_resource=False)
        y = tf.reduce_mean(tf.gather(tf.constant(constant), x), 1) @ w
        pair = optimized(saved(tmp_path / "model", {"x": x}, y))
    assert outcome(pair, {"x": ids(3, 2)}) == KERNELS
    assert outcome(pair, {"x": ids(3, 5)}) == FALLBACK
    assert (pair.path / "saved_model.pb").stat().st_size < 1.5 * constant.nbytes


def test_feature_columns(tmp_path):
    with tf.Graph().as_default():
        shapes = {"tags": (tf.string, 3), "ids": (tf.int64, 3), "weights": (tf.float32, 3)}
        inputs = {name: v1.placeholder(t, (None, n), name) for name, (t, n) in shapes.items()}
        tags = fc.categorical_column_with_hash_bucket("tags", 9)
        # Its lookup stays, on numbers that one region makes for the next.
        known = fc.categorical_column_with_vocabulary_list("ids", [1, 2, 5], tf.int64)
        weighted = fc.weighted_categorical_column(tags, "weights")
        columns = [fc.embedding_column(column, 4) for column in (tags, known, weighted)]
        features = inputs | {"ids": tf.abs(inputs["ids"] * 2 - 7) // 2}
        y = v1.feature_column.input_layer(features, [*columns, fc.indicator_column(known)])
        source = saved(tmp_path / "model", inputs, y)

    def request(tags=(4, 3), numbers=(4, 3)):
        listed = words(*tags)
        return {"tags": listed, "ids": ids(*numbers), "weights": (listed != b"") * np.float32(0.5)}

    pair = optimized(source, request() | {"tags": request()["tags"].astype("S")})
    assert "SparseSegmentMean" not in {stay.op for stay in pair.report.left}
    assert outcome(pair, request()) == KERNELS
    assert outcome(pair, request(tags=(4, 6))) == FALLBACK
    assert outcome(pair, request(numbers=(4, 1))) == FALLBACK
    for shape in (4,), (4, 0), (4, 3, 2), (5, 3):
        assert KERNELS not in (outcome(pair, request(**{k: shape})) for k in ("tags", "numbers"))


def test_weights_shorter_than_their_sparse_tensor(tmp_path):
    table = variable(9, 5)

    def model(indices, ids, weights, shape):
        ids, weights = (tf.SparseTensor(indices, values, shape) for values in (ids, weights))
        return tf.nn.safe_embedding_lookup_sparse(table, ids, weights, "sum")

    request = {"indices": [[0, 0], [1, 0], [1, 1]], "ids": [3, -1, -1], "shape": [3, 2]}
    request = {key: np.int64(value) for key, value in request.items()} | {"weights": floats(3)}
    specs = {key: spec(None, *x.shape[1:], dtype=x.dtype) for key, x in request.items()}
    specs["shape"] = spec(2, dtype=tf.int64)
    pair = optimized(export(tmp_path, model, specs, [table]), request)
    assert outcome(pair, request) == KERNELS
    assert outcome(pair, request | {"weights": floats(1)}) == FALLBACK  # The rest are pruned.
    assert outcome(pair, request | {"weights": floats(2)}) == REFUSED
    outcome(pair, request | {"indices": [[0, 0, 0], [1, 0, 1], [1, 1, 0]], "shape": [3, 2, 2]})


def test_the_fallback_reads_a_narrow_table(tmp_path):
    table, w = variable(9, 32), variable(32, 3)

    def model(ids):
        # Untrue at the other batch sizes that the search for narrow parts tries.
        ids = tf.bitwise.invert(-1 - ids)
        ids.set_shape([40, 2])
        return tf.reduce_mean(tf.gather(table, ids), 1) @ w

    source = export(tmp_path, model, {"ids": spec(None, 2, dtype=tf.int64)}, [table, w])
    pair = optimized(source, {"ids": ids(40, 2)}, precision="int8", max_error=0.1)
    assert ("table", "int8") in {(part.kind, part.precision) for part in pair.report.parts}
    before, request = fallback_count(), {"ids": ids(6, 5)}
    replies = [unchecked(model)(request)[0] for model in (pair.fast, pair.stock)]
    assert 0 < np.abs(np.subtract(*replies)).max() < 0.02 and fallback_count() == before + 1


def test_entries_that_are_picked_from_another_shape_than_their_masks(tmp_path):
    table = variable(2, 4)

    def model(mask, numbers):
        where = tf.where(mask > 2)
        texts = tf.strings.as_string(tf.gather_nd(numbers, where))
        hashed = tf.strings.to_hash_bucket_fast(texts, 2)
        grid = tf.sparse.to_dense(tf.SparseTensor(where, hashed, tf.shape(mask, tf.int64)))
        return tf.tanh(tf.gather(table, grid) * 2)

    specs = {"mask": spec(3, 2, dtype=tf.int64), "numbers": spec(3, 5, dtype=tf.int64)}
    pair = optimized(export(tmp_path, model, specs, [table]))
    mask = {"mask": [[3, 0], [4, 0], [0, 0]]}
    assert outcome(pair, mask | {"numbers": ids(3, 5)}) == KERNELS
    assert outcome(pair, mask | {"numbers": ids(2, 1)}) == FALLBACK


def test_regions_in_a_tf1_loop(tmp_path):
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default():
            x, w = v1.placeholder(tf.float32, (None, 3)), v1.get_variable("w", ())
            loop = (lambda i, _: i < 3), lambda i, y: (i + 1, tf.tanh(y * w + x) * 2)
            source = saved(tmp_path / "model", {"x": x}, tf.while_loop(*loop, (0, x))[1])
    finally:
        v1.enable_control_flow_v2()
    pair = optimized(source)
    assert outcome(pair, {"x": floats(2, 3)}) == KERNELS
    assert outcome(pair, {"x": floats(2, 4, 5)}) == FALLBACK


def test_the_report_says_when_a_checked_request_fell_back(tmp_path):
    source = export(tmp_path, lambda x: tuple(tf.math.top_k(x * 2 + 1, 2)), {"x": spec(None, 4)})
    (note,) = optimized(source, {"x": np.float32([[1, np.nan, 3, 2]])}).report.notes
    assert "did not check our kernels" in note
