"""Feature columns: each model becomes one op, and nothing is left to TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

from pengdnn.bridges.tensorflow.model.saved_model import read_model
from pengdnn.bridges.tensorflow.op_library import fallback_count
from pengdnn.bridges.tensorflow.plan import Plan
from pengdnn.compiler import assembly_of
from pengdnn.targets import host_target
from support.arrays import floats
from support.features import entries, feature, field
from support.models import (
    as_a_function,
    assert_same,
    assert_same_outcome,
    export,
    optimized,
    spec,
    v1,
    variable,
)

fc = tf.feature_column
WORDS = np.array([b"", b"", b"red", b"green", b"blue", b"pink"], object)
INPUTS = {
    "word": (tf.string, (None, 1)),
    "flat": (tf.string, (None,)),
    "tags": (tf.string, (None, None)),
    "ids": (tf.int64, (None, 3)),
    "weights": (tf.float32, (None, 3)),
    "pair": (tf.float32, (None, 2)),
}


def request(batch, tags=4):
    rng = np.random.default_rng([batch, tags])
    ids = rng.integers(-1, 9, (batch, 3))
    ids[1::4] = -1
    return {
        "word": rng.choice(WORDS, (batch, 1)),
        "flat": rng.choice(WORDS, batch),
        "tags": rng.choice(WORDS, (batch, tags)),
        "ids": ids,
        "weights": np.where(ids < 0, 0, floats(batch, 3)),
        "pair": floats(batch, 2),
    }


def hashed(name, buckets=23):
    return fc.categorical_column_with_hash_bucket(name, buckets)


def vocabulary(name, **options):
    return fc.categorical_column_with_vocabulary_list(name, ["red", "green"], **options)


def identity(**options):
    return fc.categorical_column_with_identity("ids", 9, **options)


def buckets():
    return fc.bucketized_column(fc.numeric_column("pair", (2,)), [-0.5, 0.0, 1.0])


COLUMNS = {
    "combiners": lambda: [
        fc.embedding_column(hashed(name), 5, combiner)
        for name, combiner in (("word", "mean"), ("tags", "sqrtn"), ("flat", "sum"))
    ],
    "pruned ids": lambda: [fc.embedding_column(vocabulary("tags"), 4)],
    "buckets for unknown words": lambda: [
        fc.embedding_column(vocabulary("tags", num_oov_buckets=2), 4)
    ],
    "identity": lambda: [fc.embedding_column(identity(), 3)],
    "identity with a default": lambda: [fc.embedding_column(identity(default_value=2), 3)],
    "shared": lambda: v1.feature_column.shared_embedding_columns(
        [hashed("word"), hashed("tags")], 6
    ),
    "indicators": lambda: [fc.indicator_column(c) for c in (vocabulary("tags"), identity())],
    "bucketized": lambda: [
        *(buckets(), fc.embedding_column(buckets(), 3), fc.indicator_column(buckets()))
    ],
    "clipped rows": lambda: [fc.embedding_column(hashed("tags"), 4, max_norm=1.5)],
}


def save(path, inputs, features, columns, linear=(), **scope_options):
    with v1.variable_scope("model", **scope_options):
        y = v1.feature_column.input_layer(features, columns)
        outputs = {
            "deep": y @ v1.get_variable("w", (y.shape[1], 4), partitioner=lambda **_: [1, 1])
        }
        if linear:
            outputs["wide"] = v1.feature_column.linear_model(features, linear, units=2)
    with v1.Session() as session:
        for seed, each in enumerate(v1.global_variables()):
            session.run(each.initializer, {each.initial_value: floats(*each.shape, seed=seed)})
        v1.saved_model.simple_save(session, str(path), inputs, outputs, v1.tables_initializer())
    return path


def placeholders():
    return {name: v1.placeholder(*kind, name) for name, kind in INPUTS.items()}


def check(pair, requests):
    for each in requests:
        pair.assert_fused(each)


REQUESTS = [request(7), request(1), request(90, tags=11), request(3, tags=1)]


@pytest.mark.parametrize("name", COLUMNS)
def test_columns(name, tmp_path):
    with tf.Graph().as_default():
        inputs = placeholders()
        source = save(tmp_path / "model", inputs, inputs, COLUMNS[name](), use_resource=False)
    check(optimized(source), REQUESTS)


@pytest.mark.parametrize("use_resource", [False, True])
def test_wide_and_deep_with_partitioned_tables(use_resource, tmp_path):
    options = {"partitioner": v1.fixed_size_partitioner(3), "use_resource": use_resource}
    with tf.Graph().as_default():
        inputs, wide = placeholders(), [hashed("word"), hashed("tags"), identity(), buckets()]
        deep = [fc.embedding_column(column, 4) for column in wide]
        source = save(tmp_path / "model", inputs, inputs, deep, wide, **options)
    check(pair := optimized(source), REQUESTS)
    for bad in 9, 10**6:
        assert not assert_same_outcome(pair, request(5) | {"ids": np.full((5, 3), bad)})


@pytest.mark.parametrize("combiner", ["sum", "mean"])
def test_weighted_columns(combiner, tmp_path):
    with tf.Graph().as_default():
        inputs, column = placeholders(), fc.weighted_categorical_column(identity(), "weights")
        deep = [fc.embedding_column(column, 4, combiner)]
        source = save(tmp_path / "model", inputs, inputs, deep, [column])
    check(pair := optimized(source, REQUESTS[0]), REQUESTS)
    # TensorFlow pairs the nth id with the nth weight that is not 0, wherever that stands.
    ids = {"ids": [[1, -1, 2], [3, -1, -1]]}
    assert assert_same_outcome(pair, request(2) | ids | {"weights": [[0, 2, 0], [3, 0, 4]]})
    assert not assert_same_outcome(pair, request(2) | ids | {"weights": [[1, 0, 0], [3, 0, 0]]})


def test_crossed_columns(tmp_path):
    with tf.Graph().as_default():
        inputs = placeholders()
        wide = [fc.crossed_column(keys, 31) for keys in (["word", "tags"], [identity(), buckets()])]
        deep = [fc.embedding_column(column, 4, "sqrtn") for column in wide]
        source = save(tmp_path / "model", inputs, inputs, deep, wide)
    check(optimized(source, REQUESTS[0]), REQUESTS)


def sparse_request(rows, *coordinates):
    count = len(coordinates)
    return {
        "indices": np.array(coordinates, np.int64).reshape(count, 2),
        "ids": np.arange(count) % 10 - 1,
        "weights": floats(count),
        "shape": np.array([rows, 9]),
    }


SPARSE_SPECS = {
    "indices": spec(None, 2, dtype=tf.int64),
    "ids": spec(None, dtype=tf.int64),
    "weights": spec(None),
    "shape": spec(2, dtype=tf.int64),
}
SPARSE_REQUESTS = [
    sparse_request(4, (0, 0), (0, 1), (2, 0), (2, 1), (2, 8), (3, 0)),
    sparse_request(5, (3, 1), (0, 4), (3, 1), (1, 0), (0, 2)),  # Out of order, with a repeat.
    sparse_request(3),
    sparse_request(70, *((i % 67, i % 9) for i in range(300))),
]


def test_sparse_inputs(tmp_path):
    table = variable(9, 5)

    def model(indices, ids, weights, shape):
        ids, weights = (tf.SparseTensor(indices, values, shape) for values in (ids, weights))
        return [
            tf.nn.safe_embedding_lookup_sparse(table, ids, combiner="mean"),
            tf.nn.safe_embedding_lookup_sparse(table, ids, weights, "sqrtn", default_id=2),
        ]

    pair = optimized(export(tmp_path, model, SPARSE_SPECS, [table]), SPARSE_REQUESTS[0])
    check(pair, SPARSE_REQUESTS)
    for row in -1, 4:
        assert not assert_same_outcome(pair, sparse_request(4, (0, 0), (row, 0)))


def test_sparse_times_dense(tmp_path):
    w, bias = variable(9, 20), variable(20)

    def model(indices, ids, weights, shape):
        x = tf.SparseTensor(indices, weights, shape)
        return tf.nn.relu(tf.sparse.sparse_dense_matmul(x, w) + bias)

    pair = optimized(export(tmp_path, model, SPARSE_SPECS, [w, bias]), SPARSE_REQUESTS[0])
    check(pair, SPARSE_REQUESTS)
    for place in (-1, 0), (4, 0), (0, 9):
        assert not assert_same_outcome(pair, sparse_request(4, place))
    assert not assert_same_outcome(pair, sparse_request(4, (0, 0)) | {"shape": [4, 8]})


def test_examples(tmp_path):
    def example(row):
        def feature(words):
            return tf.train.Feature(bytes_list={"value": [word for word in words if word]})

        features = {name: feature(request(40)[name][row]) for name in ("word", "tags")}
        features["pair"] = tf.train.Feature(float_list={"value": request(40)["pair"][row]})
        features["ids"] = tf.train.Feature(int64_list={"value": range(row % 4)})
        return tf.train.Example(features={"feature": features}).SerializeToString(
            deterministic=True
        )

    with tf.Graph().as_default():
        wide = [hashed("word"), vocabulary("tags"), identity()]
        deep = [*(fc.embedding_column(column, 4) for column in wide), buckets()]
        examples = v1.placeholder(tf.string, (None,))
        features = tf.io.parse_example(examples, fc.make_parse_example_spec(deep))
        source = save(tmp_path / "model", {"examples": examples}, features, deep, wide)
    rows = np.array([example(row) for row in range(40)], object)
    pair = optimized(source, {"examples": rows[1:4]})
    check(pair, [{"examples": rows}, *({"examples": rows[i : i + 1]} for i in range(8))])


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
@pytest.mark.parametrize("default_id", [None, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_safe_embedding_lookup_sparse(combiner, default_id, weighted, tmp_path):
    table = variable(9, 5)

    def model(ids, weights):
        where, shape = tf.where(ids != 8), tf.shape(ids, tf.int64)
        weights = tf.reshape(weights, shape)
        lists = [tf.SparseTensor(where, tf.gather_nd(x, where), shape) for x in (ids, weights)]
        return tf.nn.safe_embedding_lookup_sparse(
            table, *lists[: 1 + weighted], combiner=combiner, default_id=default_id
        )

    specs = {"ids": spec(None, None, dtype=tf.int64), "weights": spec(None, None)}
    requests = [{name: each[name] for name in specs} for each in REQUESTS]
    requests.append({name: array[:, :0] for name, array in requests[0].items()})
    check(optimized(export(tmp_path, model, specs, [table])), requests)


def test_a_list_whose_rows_depend_on_the_data(tmp_path):
    table, w = variable(9, 5), variable(5, 2)

    def model(ids):
        where = tf.where(ids >= 0)
        return tf.sparse.segment_sum(table, tf.gather_nd(ids, where), where[:, 0]) @ w

    pair = optimized(export(tmp_path, model, {"ids": spec(None, 2, dtype=tf.int64)}, [table, w]))
    (y,) = pair.assert_fused({"ids": [[1, 2], [-1, -1], [3, -1], [-1, -1]]})
    assert len(y) == 3


@pytest.mark.parametrize("strategy", ["mod", "div"])
def test_plain_ids_in_a_partitioned_table(strategy, tmp_path):
    parts = [variable(rows, 5, seed=seed) for seed, rows in enumerate((4, 3, 3))]

    def model(ids):
        return v1.nn.embedding_lookup(parts, ids, strategy)

    pair = optimized(export(tmp_path, model, {"ids": spec(None, 2, dtype=tf.int64)}, parts))
    pair.assert_fused({"ids": np.arange(30).reshape(15, 2) % 10})
    for bad in -1, 10:
        assert not assert_same_outcome(pair, {"ids": [[0, bad]]})


def log_buckets(folder, edges):
    table = variable(len(edges) + 1, 4)

    def model(x):
        return tf.gather(table, tf.raw_ops.Bucketize(input=tf.math.log1p(x), boundaries=edges)) * 2

    return optimized(export(folder, model, {"x": spec(None)}, [table]))


def test_a_logarithm_fuses_but_leaves_values_beside_a_boundary(tmp_path):
    pair = log_buckets(tmp_path, [0.0, 0.5, 2.0, 20.0])
    pair.assert_fused({"x": np.array([*range(-2, 5000), np.inf, np.nan, 1e-30], np.float32)})
    fallbacks = fallback_count()
    for edge in 0.5, 2.0, 20.0:
        around = np.float32(np.expm1(edge)).view(np.int32) + np.arange(-400, 400, dtype=np.int32)
        for x in around.view(np.float32).reshape(-1, 16):
            pair.assert_agree({"x": x})
    assert 3 <= fallback_count() - fallbacks < 150


def test_a_logarithm_stays_if_counts_meet_a_boundary(tmp_path):
    pair = log_buckets(tmp_path, [0.5, float(np.log1p(np.float32(7)))])
    pair.assert_fused({"x": np.arange(100, dtype=np.float32)}, leaving=["Log1p"])


def test_code_does_not_grow_with_like_columns(tmp_path):
    def lines_of_assembly(count):
        with tf.Graph().as_default():
            words = [fc.embedding_column(hashed(f"s{i}", 10 + i), 4) for i in range(count)]
            numbers = (fc.numeric_column(f"x{i}", default_value=0.0) for i in range(count))
            ranges = (fc.bucketized_column(x, [i, 2 * i + 0.5]) for i, x in enumerate(numbers))
            deep = [*words, *(fc.embedding_column(column, 4) for column in ranges)]
            examples = v1.placeholder(tf.string, (None,))
            features = tf.io.parse_example(examples, fc.make_parse_example_spec(deep))
            source = save(tmp_path / str(count), {"examples": examples}, features, deep)
        (region,) = Plan(read_model(source)).regions
        return source, len(assembly_of(region.graph, host_target()).split("\n"))

    (source, few), (_, many) = lines_of_assembly(8), lines_of_assembly(24)
    assert many < 1.1 * few
    records = [
        field(1, entries((f"x{i}".encode(), feature("float", [x])) for i in range(8)))
        for x in np.arange(-1, 16, 0.5)
    ]
    optimized(source, request := {"examples": np.array(records, object)}).assert_fused(request)


@pytest.fixture(scope="module")
def tf1_pair(tmp_path_factory):
    with tf.Graph().as_default():
        inputs, folder = placeholders(), tmp_path_factory.mktemp("tf1")
        deep = [fc.embedding_column(c, 4) for c in (vocabulary("tags"), hashed("word"))]
        return optimized(save(folder / "model", inputs, inputs, deep, use_resource=False))


def test_variables_and_tables_cost_no_node(tf1_pair):
    assert not {"VariableV2", "HashTableV2"} & set(tf1_pair.fast.executed_ops(request(2)))


def test_other_loaders_find_them_too(tf1_pair):
    expected, fallbacks = tf1_pair.stock(inputs := request(5)), fallback_count()
    tensors = {key: tf.constant(x, INPUTS[key][0]) for key, x in inputs.items()}
    for _ in range(2):  # Each copy has variables of its own.
        assert_same(as_a_function(tf1_pair.path)(tensors), expected)
    with v1.Session(graph=tf.Graph()) as session:
        loaded = v1.saved_model.loader.load(session, ["serve"], str(tf1_pair.path), "inner")
        signature = loaded.signature_def["serving_default"]
        feeds = {f"inner/{signature.inputs[key].name}": x for key, x in inputs.items()}
        assert_same(session.run([f"inner/{signature.outputs['deep'].name}"], feeds), expected)
    assert fallback_count() == fallbacks
