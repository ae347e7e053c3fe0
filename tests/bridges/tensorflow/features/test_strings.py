"""Each op on strings gives TensorFlow's very bits, on seeded bytes of any kind and length."""

import numpy as np
import pytest
import tensorflow as tf

from support.features import WORDS, integers, words
from support.models import assert_same_outcome, export, optimized, spec

TEXT, NUMBERS = spec(None, dtype=tf.string), spec(None, dtype=tf.int64)
MATRICES = {"a": spec(None, None, dtype=tf.string), "b": spec(None, 2, dtype=tf.int64)}


def agree(folder, model, specs, request, tracked=(), **options):
    """`request` takes a generator and a batch size."""
    requests = [request(np.random.default_rng(rows), rows) for rows in (5, 1, 2, 33, 600)]
    pair = optimized(export(folder, model, specs, tracked), requests[0])
    for each in requests:
        pair.assert_fused(each, **options)
    return pair


def text(rng, rows):
    return {"x": words(rng, rows)}


def parts(x):
    return tf.nest.flatten(x, expand_composites=True)


def test_hashes(tmp_path):
    def model(x):
        divisors = 1, 2, 7, 1000, 2**31, 2**62 + 1, 2**63 - 1
        salts = [0, 0], [133, 137], [2**63 - 1, 5]
        return [tf.strings.to_hash_bucket_fast(x, n) for n in divisors] + [
            tf.strings.to_hash_bucket_strong(x, 10**15 + 3, salt) for salt in salts
        ]

    pair = agree(tmp_path, model, {"x": TEXT}, text)
    every_length = [np.random.default_rng(n).bytes(n) for n in range(300)]
    pair.assert_fused({"x": np.array(every_length, object)})
    for repeated in [b"user"] * 9, [b"user"] * 4 + [b"other", b"user"]:
        pair.assert_fused({"x": np.array(repeated, object)})


def test_integers_through_their_text(tmp_path):
    def model(x):
        texts = [tf.as_string(x), tf.as_string(tf.cast(x, tf.int32))]
        salted = tf.strings.to_hash_bucket_strong(texts[0], 999, [1, 2])
        return [*texts, salted, *(tf.strings.to_hash_bucket_fast(each, 2**40) for each in texts)]

    agree(tmp_path, model, {"x": NUMBERS}, lambda rng, rows: {"x": integers(rng, rows)})


def test_vocabularies(tmp_path):
    rng, lookup = np.random.default_rng(5), tf.lookup
    keys = sorted({*words(rng, 3000), *words(np.random.default_rng(600), 300)})
    numbers = np.unique([*integers(rng, 500), *integers(np.random.default_rng(600), 200)])
    (file := tmp_path / "words.txt").write_bytes(b"red\nblue\n\xff\xfe\n-7\n")

    def pairs(keys, values):
        return lookup.KeyValueTensorInitializer(tf.constant(keys), tf.constant(values))

    lines = lookup.TextFileInitializer(str(file), tf.string, -2, tf.int64, -1)
    of_text = [
        lookup.StaticHashTable(pairs(keys, np.arange(len(keys)) - 2), -1),
        lookup.StaticHashTable(pairs(keys, np.arange(len(keys), dtype=np.int32)), 7),
        lookup.StaticHashTable(pairs(keys, keys[::-1]), b"none"),
        lookup.StaticVocabularyTable(pairs(keys, np.arange(len(keys)) - 2), 13),
        lookup.StaticVocabularyTable(lines, 3),
    ]
    of_numbers = [
        lookup.StaticHashTable(pairs(numbers, numbers[::-1]), 0),
        lookup.StaticHashTable(pairs(numbers, keys[: len(numbers)]), b""),
        lookup.StaticVocabularyTable(pairs(numbers, np.arange(len(numbers))), 5),
    ]

    def model(x, n):
        return [table[x] for table in of_text] + [table[n] for table in of_numbers]

    def request(rng, rows):
        return {"x": words(rng, rows), "n": integers(np.random.default_rng(rows), rows)}

    agree(tmp_path, model, {"x": TEXT, "n": NUMBERS}, request, of_text + of_numbers)


def test_a_table_that_may_change_stays(tmp_path):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    table.insert([b"red"], tf.constant([4], tf.int64))

    def model(x):
        return (table.lookup(x) * 2 + 1) * tf.strings.to_hash_bucket_fast(x, 9)

    pair = agree(
        tmp_path,
        model,
        {"x": TEXT},
        text,
        [table],
        leaving=["MutableHashTableV2", "LookupTableFindV2"],
    )
    assert "may change" in pair.report.left[1].reason


def test_splits(tmp_path):
    def model(x):
        ways = [(sep, most) for sep in (b"|", b"a|", b"", b"\xff") for most in (-1, 0, 1, 3)]
        found = [tf.raw_ops.StringSplitV2(input=x, sep=sep, maxsplit=most) for sep, most in ways]
        for gaps, skip in (b"|", True), (b"| ", False), (b"| ", True), (b"", True), (b"", False):
            found.append(tf.raw_ops.StringSplit(input=x, delimiter=gaps, skip_empty=skip))
        return [list(each) for each in found]

    def request(rng, rows):
        pieces = np.array([*WORDS, b"|", b"|", b"|", b" ", b"\t\n", b"a|", b"x" * 17], object)
        lines = [b"".join(rng.choice(pieces, rng.integers(12))) for _ in range(rows)]
        return {"x": np.repeat(np.array(lines, object), rng.integers(1, 3, rows))}

    agree(tmp_path, model, {"x": TEXT}, request)


def test_joins_and_comparisons(tmp_path):
    def model(a, b):
        first, numbers = a[:, 0], tf.as_string(b)
        joined = tf.strings.join([first, b"-", numbers[:, 1]], b"\0_")
        along = [tf.strings.reduce_join(a, 1, separator=b", "), tf.strings.reduce_join(numbers, 0)]
        flags = [a == b"", a != b"red", tf.equal(b"\xff\xfe", a)]
        return [joined, *along, *flags, tf.where(flags[0], b"blank", a)]

    def request(rng, rows):
        return {"a": words(rng, rows, rows % 4 + 1), "b": integers(rng, rows, 2)}

    agree(tmp_path, model, MATRICES, request)


@pytest.mark.parametrize("dtype", [tf.float32, tf.int32, tf.int64])
def test_numbers_from_text(dtype, tmp_path):
    def request(rng, rows):
        numbers = rng.standard_normal(rows) * 10.0 ** rng.integers(0, 9, rows)
        return {"x": numbers.astype(dtype.as_numpy_dtype).astype("S").astype(object)}

    def model(x):
        return tf.maximum(-tf.strings.to_number(x, dtype), -(2**31))

    pair = agree(tmp_path, model, {"x": TEXT}, request)
    odd = (
        b"",
        b" 1 ",
        b"+2",
        b"0x1F",
        b"1e3",
        b"-inf",
        b"1e99",
        b"2147483648",
        b"1\0",
        b"\xb2",
        b".",
    )
    outcomes = [assert_same_outcome(pair, {"x": [b"1", each]}) for each in odd]
    assert any(outcomes) and not all(outcomes)


def test_crosses(tmp_path):
    def model(a, b):
        sparse = tf.sparse.retain(whole := tf.sparse.from_dense(b), whole.values % 3 > 0)
        tokens = tf.strings.split(a[:, 0], "e")
        mixed = [a, b], [sparse, a], [b, b, sparse], [tokens.to_sparse(), sparse]
        crosses = [tf.sparse.cross_hashed(columns, 1009, 7) for columns in mixed]
        crosses += [
            tf.sparse.cross_hashed([a, sparse]),
            tf.sparse.cross([sparse, a], separator="+"),
        ]
        crosses += [tf.ragged.cross([tokens, b, sparse]), tf.ragged.cross_hashed([a, tokens], 77)]
        crosses += [tf.ragged.cross_hashed([b, b], hash_key=5)]
        for is_strong in False, True:  # TensorFlow crashes on a strong hash of dense integers.
            columns = {"indices": [sparse.indices], "values": [sparse.values]}
            columns |= {"shapes": [sparse.dense_shape], "dense_inputs": [a, b][: 2 - is_strong]}
            hashing = {"num_buckets": 10**9, "strong_hash": is_strong, "salt": [3, 4]}
            crosses += list(tf.raw_ops.SparseCrossHashed(**columns, **hashing))
        return parts(crosses)

    def request(rng, rows):
        return {"a": words(rng, rows, rows % 3 + 1), "b": integers(rng, rows, 2)}

    agree(tmp_path, model, MATRICES, request)


def test_a_regular_expression_stays(tmp_path):
    def model(x):
        tokens = tf.strings.split(tf.strings.regex_replace(x, "e+", "|"), "|")
        return tf.strings.to_hash_bucket_fast(tokens, 99).to_tensor()

    agree(tmp_path, model, {"x": TEXT}, text, leaving=["StaticRegexReplace"])
