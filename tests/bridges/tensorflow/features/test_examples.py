"""The parsers of tf.Example and tf.SequenceExample, against TensorFlow's on the same bytes."""

import os

import numpy as np
import pytest
import tensorflow as tf

from pengdnn.bridges.tensorflow.op_library import fallback_count
from support.features import damaged, drawn_entries, entries, example, feature, field, values_of
from support.models import assert_same_outcome, export, optimized, spec

io = tf.io
DAMAGED_RECORDS = int(os.environ.get("DAMAGED_RECORDS", "2000"))
TYPES = {"bytes": tf.string, "float": tf.float32, "int": tf.int64}
DEFAULTS = {"bytes": b"\xffnone", "float": -1.5, "int": -3}
WAYS = {
    "one": (1, lambda dtype, default: io.FixedLenFeature([], dtype, default)),
    "grid": (4, lambda dtype, default: io.FixedLenFeature([2, 2], dtype, [[default] * 2] * 2)),
    "sparse": (None, lambda dtype, _: io.VarLenFeature(dtype)),
    "ragged": (None, lambda dtype, _: io.RaggedFeature(dtype)),
    "padded": (None, lambda dtype, default: io.FixedLenSequenceFeature([], dtype, True, default)),
}
STEP_WAYS = {
    "pairs": (2, lambda dtype, _: io.FixedLenSequenceFeature([2], dtype, allow_missing=True)),
    "sparse": WAYS["sparse"],
    "ragged": WAYS["ragged"],
}


def features(ways):
    return {f"{k} {way}": ways[way][1](TYPES[k], DEFAULTS[k]) for k in TYPES for way in ways}


def schema(ways):
    return {f"{kind} {way}".encode(): (kind, ways[way][0]) for kind in TYPES for way in ways}


CONTEXT_WAYS = {way: WAYS[way] for way in WAYS if way != "padded"}


def sequence(rng):
    lists = []
    for key, (kind, count) in schema(STEP_WAYS).items():
        values = (values_of(rng, kind, count or rng.integers(4)) for _ in range(rng.integers(4)))
        steps = b"".join(field(1, feature(kind, each, rng.random() < 0.7)) for each in values)
        lists += [(key, steps)] * (rng.random() < 0.8)
    return field(1, entries(drawn_entries(rng, schema(CONTEXT_WAYS)))) + field(2, entries(lists))


def hashed(x):
    parsed = io.parse_example(x, features(WAYS))
    strings = (parsed[f"bytes {way}"] for way in WAYS)
    return [tf.strings.to_hash_bucket_fast(getattr(s, "values", s), 2**50) for s in strings]


PARSERS = {
    "examples": lambda x: io.parse_example(x, features(WAYS)),
    "hashed": hashed,
    "sequences": lambda x: io.parse_sequence_example(
        x, features(CONTEXT_WAYS), features(STEP_WAYS)
    ),
}


def parser(folder, parse, records):
    def model(x):
        return tf.nest.flatten(parse(x), expand_composites=True)

    return optimized(export(folder, model, {"x": spec(None, dtype=tf.string)}), batch(records))


def batch(records):
    return {"x": np.array(records, object)}


@pytest.fixture(scope="module", params=PARSERS)
def subject(request, tmp_path_factory):
    draw = sequence if request.param == "sequences" else lambda rng: example(rng, schema(WAYS))
    records = [draw(np.random.default_rng(seed)) for seed in range(3)]
    return parser(tmp_path_factory.mktemp("parser"), PARSERS[request.param], records), draw


def test_what_writers_produce(subject):
    (pair, draw), rng = subject, np.random.default_rng(0)
    for rows in 1, 1, 1, 2, 16, 17, 200:
        pair.assert_fused(batch([draw(rng) for _ in range(rows)]))
    pair.assert_fused(batch([b"", b""]))
    assert_same_outcome(pair, batch([]))


def test_damaged_records(subject):
    (pair, draw), rng = subject, np.random.default_rng(1)
    sound, fallbacks = [draw(rng) for _ in range(50)], fallback_count()
    served = 0
    for number in range(DAMAGED_RECORDS):
        request = batch([sound[0], damaged(rng, sound[number % len(sound)])])
        if draw is sequence:  # TensorFlow crashes on some, so it sees only those that we take.
            try:
                pair.fast(request)
            except tf.errors.InvalidArgumentError as error:
                assert "in row 1" in error.message
                continue
            pair.assert_agree(request)
        served += assert_same_outcome(pair, request)
    by_us = served if draw is sequence else DAMAGED_RECORDS - (fallback_count() - fallbacks)
    assert 0.9 * served < by_us <= served < 0.9 * DAMAGED_RECORDS


def test_an_error_names_the_row(tmp_path):
    def record(kind, *values):
        return field(1, entries([(b"n", feature(kind, values))]))

    good, required = record("int", 1), {"n": io.FixedLenFeature([], tf.int64)}
    pair = parser(tmp_path, lambda x: io.parse_example(x, required), [good])
    for bad, words in [
        (good[:-1], "the record is malformed"),
        (b"", "a feature is missing"),
        (record("float", 1.0), "another type"),
        (record("int", 1, 2), "another type or length"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"{words}.*, in row 37"):
            pair.fast(batch([good] * 37 + [bad, good, bad]))
    pair.assert_fused(batch([good]))
