"""Export TensorFlow models of behaviour sequences and of retrieval, with requests.

    pip install tensorflow-cpu==2.20.0 tf-keras==2.20.1 keras==3.16.0
    python sequence_models.py OUT [NAME ...]

It writes the files that feature_models.py does, for batches of 1, 32 and 64. A history has up to 50
items, none in the mode "empty", and up to 100 in "unseen". A batch's first history is full.
"""

import sys
from pathlib import Path

import feature_models as features
import keras
import numpy as np
import tensorflow as tf
from feature_models import Draws, Request, Requests, v1
from keras import layers, ops

ITEMS, CATEGORIES = 20_000, 1600


def histories(draws: Draws) -> Request:
    rng, batch, is_filled = draws.rng, draws.batch, draws.mode != "empty"
    steps = {"normal": 50, "empty": 1, "unseen": 100}[draws.mode]
    lengths = np.array([steps, *rng.integers(1, steps + 1, batch - 1)]) * is_filled
    is_kept = np.arange(steps) < lengths[:, None]
    request = {"seq_len": lengths, "uid": rng.integers(0, ITEMS, batch)}
    for key, count in ("mid", ITEMS), ("cat", CATEGORIES):
        request[key] = rng.integers(0, count, batch)
        request[f"{key}_his"] = rng.integers(0, count, (batch, steps)) * is_kept
    return {key: ids.astype(np.int32) for key, ids in request.items()}


class AttentionalGru(v1.nn.rnn_cell.RNNCell):
    """DIEN's AUGRU. Its input ends with the attention's score, which scales the update gate."""

    state_size = output_size = 36

    def __init__(self) -> None:
        super().__init__()
        shapes = {"wg": [72, 72], "bg": [72], "wc": [72, 36], "bc": [36]}
        self._own = tuple(map(v1.get_variable, shapes, shapes.values()))

    def call(self, inputs, state):
        (wg, bg, wc, bc), x, score = self._own, inputs[:, :36], inputs[:, 36:]
        gates = tf.sigmoid(tf.nn.bias_add(tf.concat([x, state], 1) @ wg, bg))
        reset, update = tf.split(gates, 2, 1)
        fresh = tf.tanh(tf.nn.bias_add(tf.concat([x, reset * state], 1) @ wc, bc))
        update = (1 - score) * update
        return (update * state + (1 - update) * fresh,) * 2


@features.in_a_v1_graph
def dien_v1(path: Path) -> Requests:
    """DIEN (Zhou et al. 2019): a `dynamic_rnn` GRU, attention, an AUGRU, and Dice."""
    inputs = {
        key: v1.placeholder(tf.int32, [None], key) for key in ("uid", "mid", "cat", "seq_len")
    }
    inputs |= {key: v1.placeholder(tf.int32, [None, None], key) for key in ("mid_his", "cat_his")}
    tables = {
        name: v1.get_variable(f"{name}s", [rows, 18], None, v1.random_normal_initializer(0, 0.3))
        for name, rows in (("uid", ITEMS), ("mid", ITEMS), ("cat", CATEGORIES))
    }
    rows = {
        k: tf.nn.embedding_lookup(tables[k[:3]], x) for k, x in inputs.items() if k != "seq_len"
    }
    item, lengths = tf.concat([rows["mid"], rows["cat"]], 1), inputs["seq_len"]
    history = tf.concat([rows["mid_his"], rows["cat_his"]], 2)
    steps = tf.shape(history)[1]

    def run(cell, x, scope: str):
        return v1.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32, scope=scope)

    states, _ = run(v1.nn.rnn_cell.GRUCell(36), history, "gru1")
    query = tf.reshape(tf.tile(v1.layers.dense(item, 36), [1, steps]), tf.shape(states))
    scores = tf.concat([query, states, query - states, query * states], -1)
    for width, activation in (80, tf.sigmoid), (40, tf.sigmoid), (1, None):
        scores = v1.layers.dense(scores, width, activation)
    scores = tf.reshape(scores, [-1, steps])
    hidden = tf.ones_like(scores) * (1 - 2.0**32)
    scores = tf.nn.softmax(tf.where(tf.sequence_mask(lengths, steps), scores, hidden))
    _, interest = run(AttentionalGru(), tf.concat([states, scores[..., None]], -1), "gru2")
    total = tf.reduce_sum(history, 1)
    x = tf.concat([rows["uid"], item, total, item * total, interest], 1)
    x = v1.layers.batch_normalization(x)
    for number, width in enumerate((200, 80)):
        x = v1.layers.dense(x, width)
        gate = tf.sigmoid(v1.layers.batch_normalization(x, center=False, scale=False))
        x = v1.get_variable(f"alpha{number}", [width]) * (1 - gate) * x + gate * x
    features.save_v1(path, inputs, {"p": tf.nn.softmax(v1.layers.dense(x, 2))})
    return histories


class SasRec(keras.Model):
    """SASRec's blocks (Kang and McAuley 2018) with padding and causal masks, and a ranking head."""

    def __init__(self) -> None:
        super().__init__()
        normal = keras.initializers.RandomNormal(0, 0.3)
        self.items, self.positions = (layers.Embedding(n, 64, normal) for n in (ITEMS, 200))
        self.blocks = [
            [
                *(layers.LayerNormalization(), layers.MultiHeadAttention(2, 32)),
                *(layers.LayerNormalization(), layers.Dense(128, "gelu"), layers.Dense(64)),
            ]
            for _ in range(2)
        ]
        self.head = keras.Sequential([layers.Dense(128, "leaky_relu"), layers.Dense(1, "sigmoid")])

    def call(self, inputs):
        is_kept = ops.not_equal(inputs["seq"], 0)
        x = self.items(inputs["seq"]) + self.positions(ops.arange(ops.shape(is_kept)[1]))
        for first_norm, attend, second_norm, up, down in self.blocks:
            y = first_norm(x)
            x = x + attend(y, y, attention_mask=is_kept[:, None, :], use_causal_mask=True)
            x = (x + down(up(second_norm(x)))) * ops.cast(is_kept, "float32")[..., None]
        last = ops.maximum(ops.sum(ops.cast(is_kept, "int32"), 1) - 1, 0)
        user, target = tf.gather(x, last, batch_dims=1), self.items(inputs["target"])
        return {"p": self.head(ops.concatenate([user, target, user * target], -1))}


def sasrec(path: Path) -> Requests:
    def request(draws: Draws) -> Request:
        drawn = histories(draws)
        return {"seq": drawn["mid_his"], "target": drawn["mid"]}

    keras.utils.set_random_seed(0)
    model, rng = SasRec(), np.random.default_rng(0)
    model(request(Draws(rng, 2)))
    features.stir(model.weights)
    specs = {
        "seq": tf.TensorSpec([None, None], tf.int32),
        "target": tf.TensorSpec([None], tf.int32),
    }
    named = {key: tf.TensorSpec(spec.shape, spec.dtype, key) for key, spec in specs.items()}
    model.export(path, verbose=False, input_signature=[named])
    return request


def retrieval(path: Path) -> Requests:
    """A user's tower, and the best 100 of 100,000 items, as TensorFlow Recommenders finds them."""
    keras.utils.set_random_seed(0)
    user, history = keras.Input((), dtype="string"), keras.Input((30,), dtype="int32")
    own = layers.Embedding(ITEMS, 64)(layers.Hashing(ITEMS)(user))
    x = layers.Concatenate()(
        [own, layers.GlobalAveragePooling1D()(layers.Embedding(ITEMS, 64)(history))]
    )
    x = layers.UnitNormalization()(layers.Dense(64)(layers.Dense(128, "relu")(x)))
    tower = keras.Model([user, history], x)
    items = tf.Variable(np.random.default_rng(0).normal(0, 0.125, (100_000, 64)).astype(np.float32))
    names = tf.Variable([f"ad{i}" for i in range(100_000)])

    def serve(user, hist):
        scores, places = tf.math.top_k(tf.matmul(tower([user, hist]), items, transpose_b=True), 100)
        return {"scores": scores, "ids": tf.gather(names, places)}

    archive = keras.export.ExportArchive()
    archive.track(tower)
    specs = [tf.TensorSpec([None], tf.string, "user"), tf.TensorSpec([None, 30], tf.int32, "hist")]
    archive.add_endpoint("serve", serve, specs)
    archive.write_out(str(path), verbose=False)

    def request(draws: Draws) -> Request:
        items = draws.rng.integers(0, ITEMS, (draws.batch, 30)) * (draws.mode != "empty")
        return {"user": draws.words(draws.batch, 10**6), "hist": items.astype(np.int32)}

    return request


MODELS = {"dien_v1": dien_v1, "sasrec": sasrec, "retrieval": retrieval}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(MODELS):
        sys.exit(f"{__doc__}\nNames: {', '.join(MODELS)}")
    for name in sys.argv[2:] or MODELS:
        features.write(Path(sys.argv[1]), name, MODELS[name], batches=(1, 32, 64))
