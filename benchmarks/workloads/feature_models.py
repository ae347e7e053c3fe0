"""Export ranking models that take raw features: strings, ragged tags and tf.Example records.

    pip install tensorflow-cpu==2.20.0 tf-keras==2.20.1
    python feature_models.py OUT [NAME ...]

Writes OUT/NAME/ (a SavedModel), OUT/NAME.bBATCH.npz, and OUT/NAME.MODE.npz for two modes. In
"empty", every string and list is empty. In "unseen", no vocabulary has the strings, and the numbers
are outliers. `wideN` has N columns, for any N. Weights and requests are seeded random numbers.
"""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
fc = v1.feature_column
Request = dict[str, np.ndarray]

BATCHES = (1, 32, 256)
VOCABULARY = [f"v{i}" for i in range(1000)]


@dataclass(frozen=True)
class Draws:
    rng: np.random.Generator
    batch: int
    mode: str = "normal"

    def words(self, shape, kinds: int = 1200) -> np.ndarray:
        pattern = {"normal": "v{}", "empty": "", "unseen": "né-{}\x01"}[self.mode]
        ids = self.rng.integers(0, kinds, shape)
        return np.array([pattern.format(i).encode() for i in ids.flat], object).reshape(ids.shape)

    def numbers(self, shape) -> np.ndarray:
        scale = {"normal": 1, "empty": 0, "unseen": 300}[self.mode]
        return (self.rng.lognormal(1, 1.2, shape) * scale).astype(np.float32)

    def length(self) -> int:
        return int(self.rng.integers(0, 20)) * (self.mode != "empty")


Requests = Callable[[Draws], Request]


def is_untrained(weights: np.ndarray) -> bool:
    """All zeros or all ones, which would hide wrong results."""
    return weights.ndim > 0 and weights.dtype.kind == "f" and np.ptp(weights) == 0


def stir(weights) -> None:
    rng = np.random.default_rng(0)
    for weight in weights:
        if is_untrained(values := np.asarray(weight.numpy())):
            weight.assign(values + rng.uniform(-0.1, 0.1, values.shape).astype(np.float32))


def save_v1(path: Path, inputs: Mapping[str, tf.Tensor], outputs: Mapping[str, tf.Tensor]) -> None:
    rng, variables = np.random.default_rng(0), v1.global_variables()
    with v1.Session() as session:
        session.run([v1.global_variables_initializer(), v1.tables_initializer()])
        stirred = {
            variable.initializer: x + rng.uniform(-0.1, 0.1, x.shape)
            for variable, x in zip(variables, session.run(variables), strict=True)
            if is_untrained(x)
        }
        session.run(list(stirred), {assign.inputs[1]: x for assign, x in stirred.items()})
        builder = v1.saved_model.Builder(str(path))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": v1.saved_model.predict_signature_def(inputs, outputs)},
            main_op=v1.tables_initializer(),
            strip_default_attrs=True,
            saver=v1.train.Saver(sharded=True),
        )
        builder.save()


def in_a_v1_graph(export: Callable[..., Requests]) -> Callable[..., Requests]:
    def run(*arguments, **options) -> Requests:
        with tf.Graph().as_default(), v1.variable_scope("", use_resource=False):
            v1.set_random_seed(0)
            return export(*arguments, **options)

    return run


def tower(x: tf.Tensor, widths: list[int], has_norms: bool = True) -> tf.Tensor:
    for width in widths:
        x = v1.layers.dense(x, width, activation=tf.nn.relu)
        x = v1.layers.batch_normalization(x, training=False) if has_norms else x
    return x


@in_a_v1_graph
def wdl_v1(path: Path) -> Requests:
    """Wide & Deep on Criteo's schema, from TF1 feature columns with partitioned tables."""
    numbers, words = [f"I{i}" for i in range(13)], [f"C{i}" for i in range(26)]
    inputs = {key: v1.placeholder(tf.float32, [None], key) for key in numbers}
    inputs |= {key: v1.placeholder(tf.string, [None], key) for key in words}
    dense = [fc.numeric_column(k, normalizer_fn=lambda x: tf.math.log1p(x) / 5) for k in numbers]
    edges = [0.5, 1, 2, 4, 8, 16, 64]
    buckets = [fc.bucketized_column(fc.numeric_column(key), edges) for key in numbers]
    hashed = [fc.categorical_column_with_hash_bucket(key, 10_000) for key in words]
    crosses = [fc.crossed_column(words[i : i + 2], 10_000) for i in range(4)]
    crosses += [fc.crossed_column([buckets[0], "C9"], 10_000)]
    embedded = [fc.embedding_column(c, 16, "mean") for c in hashed + buckets[:4] + crosses[:2]]
    with v1.variable_scope("input", partitioner=v1.fixed_size_partitioner(4)):
        x = fc.input_layer(inputs, dense + embedded)
        wide = fc.linear_model(inputs, hashed + buckets + crosses, sparse_combiner="sum")
    with v1.variable_scope("dnn", partitioner=v1.min_max_variable_partitioner(4, 0, 64 << 10)):
        deep = v1.layers.dense(tower(x, [512, 256, 128]), 1)
    save_v1(path, inputs, {"p": tf.sigmoid(deep + wide)})
    return lambda draws: (
        {key: draws.numbers(draws.batch) for key in numbers}
        | {key: draws.words(draws.batch, 50_000) for key in words}
    )


def keras_ragged(path: Path) -> Requests:
    """Keras 2's preprocessing layers, with ragged features split from "a|b|c"."""
    keras, layers = tf.keras, tf.keras.layers
    keras.utils.set_random_seed(0)
    inputs, parts = {}, []

    def new(name: str, dtype: str = "string"):
        return inputs.setdefault(name, keras.Input((1,), name=name, dtype=dtype))

    def embedded(ids, rows: int):
        return layers.Embedding(rows, 16, keras.initializers.RandomNormal(0, 0.3, len(parts)))(ids)

    def looked_up(words):
        return layers.StringLookup(vocabulary=VOCABULARY)(words)

    for i in range(8):
        parts.append(layers.Flatten()(embedded(looked_up(new(f"s{i}")), 1001)))
        parts.append(layers.Flatten()(embedded(layers.Hashing(20_000)(new(f"h{i}")), 20_000)))
    for x in (new(f"x{i}", "float32") for i in range(6)):
        parts.append(layers.Normalization(mean=5.0, variance=100.0)(x))
        buckets = layers.Discretization([1.0, 2, 4, 8, 16])(x)
        parts.append(layers.CategoryEncoding(6, "one_hot")(buckets))
    for i in range(3):
        cross = layers.HashedCrossing(5000)((inputs[f"s{i}"], inputs[f"h{i}"]))
        parts.append(layers.Flatten()(embedded(cross, 5000)))
    for i in range(6):
        tags = tf.strings.split(tf.squeeze(new(f"m{i}"), 1), "|")
        rows = embedded(looked_up(tags) if i % 2 else layers.Hashing(20_000)(tags), 20_000)
        parts.append(tf.reduce_mean(rows, 1) if i % 2 else tf.reduce_sum(rows, 1))
    x = layers.Concatenate()(parts)
    for width in 256, 128, 64:
        x = layers.Dropout(0.1)(layers.BatchNormalization()(layers.Dense(width, "relu")(x)))
    model = keras.Model(inputs, {"p": layers.Dense(1, "sigmoid")(x)})
    stir(model.weights)
    model.save(str(path))

    def request(draws: Draws) -> Request:
        def tags() -> np.ndarray:
            rows = [b"|".join(draws.words(draws.length())) for _ in range(draws.batch)]
            return np.array(rows, object)[:, None]

        makers = {"s": draws.words, "h": draws.words, "x": draws.numbers, "m": lambda _: tags()}
        return {key: makers[key[0]]((draws.batch, 1)) for key in inputs}

    return request


@dataclass(frozen=True)
class Schema:
    """How many features of each kind a tf.Example has. The first lists have weights."""

    words: int
    lists: int
    numbers: int
    weighted: int = 0

    def columns(self) -> list:
        def ids(key: str, i: int):
            if i % 3:
                return fc.categorical_column_with_hash_bucket(key, 2000)
            return fc.categorical_column_with_vocabulary_list(key, VOCABULARY, num_oov_buckets=5)

        columns = [fc.embedding_column(ids(f"s{i}", i), (8, 16)[i % 2]) for i in range(self.words)]
        for i in range(self.lists):
            tags = ids(f"m{i}", i)
            tags = fc.weighted_categorical_column(tags, f"w{i}") if i < self.weighted else tags
            columns.append(fc.embedding_column(tags, 16, ("mean", "sqrtn", "sum")[i % 3]))
        for i in range(self.numbers):
            number = fc.numeric_column(f"x{i}", default_value=0.0)
            columns.append(fc.embedding_column(fc.bucketized_column(number, [1, 2, 4, 8, 16]), 4))
        return columns

    def record(self, draws: Draws) -> bytes:
        example = tf.train.Example()
        features = example.features.feature
        for i in range(self.words):
            if draws.rng.random() > 0.1:
                features[f"s{i}"].bytes_list.value.extend(draws.words(1))
        for i in range(self.lists):
            length = draws.length()
            features[f"m{i}"].bytes_list.value.extend(draws.words(length))
            if i < self.weighted:
                features[f"w{i}"].float_list.value.extend(draws.rng.random(length))
        for i in range(self.numbers):
            features[f"x{i}"].float_list.value.extend(draws.numbers(1))
        return b"" if draws.mode == "empty" else example.SerializeToString()


@in_a_v1_graph
def from_examples(path: Path, schema: Schema, head: Callable[[tf.Tensor], dict]) -> Requests:
    columns, records = schema.columns(), v1.placeholder(tf.string, [None], "input_example_tensor")
    features = v1.io.parse_example(records, fc.make_parse_example_spec(columns))
    save_v1(path, {"examples": records}, head(fc.input_layer(features, columns)))
    return lambda d: {"examples": np.array([schema.record(d) for _ in range(d.batch)], object)}


def ple_head(x: tf.Tensor) -> dict:
    """Two levels of PLE, and ESMM's pCTR x pCVR."""

    def mixed(x: tf.Tensor, experts: list[tf.Tensor]) -> tf.Tensor:
        gate = tf.nn.softmax(v1.layers.dense(x, len(experts)))
        return tf.reduce_sum(tf.stack(experts, 1) * gate[..., None], 1)

    paths = [x] * 3
    for level in range(2):
        first, second, shared = ([tower(x, [128, 64], False) for _ in range(2)] for x in paths)
        choices = [first + shared, second + shared, first + second + shared][: 3 - level]
        paths = list(map(mixed, paths, choices))
    ctr, cvr = (tf.sigmoid(v1.layers.dense(tower(x, [64]), 1)) for x in paths)
    return {"ctr": ctr, "cvr": cvr, "ctcvr": ctr * cvr}


def binary_head(x: tf.Tensor) -> dict:
    """The outputs of an Estimator's."""
    logit = v1.layers.dense(tower(x, [256, 128]), 1)
    logits = tf.concat([tf.zeros_like(logit), logit], -1)
    ids = tf.argmax(logits, -1)[:, None]
    scores = {"logistic": tf.sigmoid(logit), "probabilities": tf.nn.softmax(logits)}
    return scores | {"class_ids": ids, "classes": tf.as_string(ids)}


def wide(columns: int) -> Callable[[Path], Requests]:
    lists, numbers = columns // 8, 3 * columns // 16
    schema = Schema(columns - lists - numbers, lists, numbers)
    return partial(from_examples, schema=schema, head=binary_head)


MODELS = {
    "wdl_v1": wdl_v1,
    "keras_ragged": keras_ragged,
    "ple_example": partial(from_examples, schema=Schema(20, 6, 8, 2), head=ple_head),
    "wide320": wide(320),
}


def write(out: Path, name: str, export: Callable[[Path], Requests], batches=BATCHES) -> None:
    out.mkdir(parents=True, exist_ok=True)
    request = export(out / name)
    files = {f"b{batch}": (batch, "normal") for batch in batches}
    for file, (batch, mode) in (files | {m: (32, m) for m in ("empty", "unseen")}).items():
        draws = Draws(np.random.default_rng(batch), batch, mode)
        np.savez(out / f"{name}.{file}.npz", **request(draws))
    print("wrote", out / name)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(f"{__doc__}\nNames: {', '.join(MODELS)}")
    for name in sys.argv[2:] or MODELS:
        write(Path(sys.argv[1]), name, MODELS.get(name) or wide(int(name.removeprefix("wide"))))


if __name__ == "__main__":
    main()
