"""The check: what it must refuse, and what it must let pass.

Most cases hold two plain TensorFlow models, so they depend on no fault of the compiler. The second
stands for the optimized one: it adds in another order, and in some cases it has a fault.
"""

import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from pengdnn import PengDNNError
from pengdnn.bridges.tensorflow.check import Transcript
from pengdnn.bridges.tensorflow.check.flow import Flow
from pengdnn.bridges.tensorflow.check.recheck import recheck
from pengdnn.bridges.tensorflow.model.saved_model import read_model
from pengdnn.bridges.tensorflow.model.serving import Server
from pengdnn.bridges.tensorflow.translate.ops import TRANSLATORS
from pengdnn.log import verbose
from support.arrays import floats
from support.models import export, optimized, spec

WIDTH, PAIRS = 32, 20
X = {"x": spec(None, WIDTH)}
ORDINARY = {"x": np.random.default_rng(0).uniform(1.1, 1.9, (40, WIDTH)).astype(np.float32)}
W = floats(WIDTH, PAIRS)
# Each item has a twin, whose weights differ in their last bits.
TWINS = np.hstack([W, W * (1 + 2e-7 * floats(PAIRS, WIDTH).T)]).astype(np.float32)
ALL_ALIKE = (W[:, :1] * (1 + 2e-7 * floats(WIDTH, 2 * PAIRS))).astype(np.float32)
NAMES, PRICES = [f"ad{i}" for i in range(2 * PAIRS)], np.exp(floats(2 * PAIRS))
CANCELLING = (W - W.mean(0)).astype(np.float32)


def product(x, w):
    return x @ w


def backwards(x, w):
    return tf.reverse(x, [1]) @ w[::-1]


def verdict(folder, source, other, request=ORDINARY, specs=X, max_error=None):
    """The notes, or the refusal."""
    old, new = (export(folder, function, specs) for function in (source, other))
    with Server(old) as stock, Server(new) as fast:
        transcript = Transcript(read_model(old), stock)
        transcript.run_given("serving_default", [request])
        transcript.run_probes("serving_default", request)
        try:
            transcript.judge(transcript.replay(fast, max_error))
        except PengDNNError as error:
            return str(error)
        return transcript.notes


def ranked(times):
    """With no score among the outputs. An odd k puts the cut between two twins."""

    def model(x):
        scores, near_zero = times(x, TWINS), times(x, W) - times(x, TWINS[:, PAIRS:].copy())
        best = tf.math.top_k(scores, 5).indices
        return [
            tf.gather(NAMES, best),
            tf.reduce_sum(tf.gather(PRICES, best), 1),
            tf.argmax(tf.sigmoid(scores), 1),
            tf.argsort(scores),
            near_zero > 0,
            tf.floor(near_zero + 3),
            tf.raw_ops.Bucketize(input=near_zero, boundaries=[-1, 0, 1]),
            tf.where(near_zero > 0)[:, 1],
            tf.gather(PRICES, tf.math.top_k(times(x, ALL_ALIKE), 3).indices),
            tf.cast(times(x[:40], np.tile(W, 50) * floats(50 * PAIRS)), tf.float16),
        ]

    return model


def test_near_ties_pass_wherever_they_show(tmp_path):
    notes = verdict(tmp_path, ranked(product), ranked(backwards))
    assert isinstance(notes, list) and len(notes) == 10, notes


def test_ill_conditioned_sums_pass(tmp_path):
    """On close values in the millions, these keep no digit."""

    def model(times):
        def outputs(x):
            mean = times(x, np.full((WIDTH, 1), 1 / 33, np.float32)) * (33 / WIDTH)
            logits = times(x, CANCELLING)
            return [logits, tf.sigmoid(logits), tf.math.log(tf.nn.softmax(logits)), x - mean]

        return outputs

    assert verdict(tmp_path, model(product), model(backwards)) == []


def test_a_long_sum_of_repeated_terms_may_drift(tmp_path):
    def in_one_chain(x):
        return tf.cumsum(tf.pad(x[:, 0] * 0 + 0.1, [[1, 0]]))[-1]

    assert verdict(tmp_path, lambda x: tf.reduce_sum(x[:, 0] * 0 + 0.1), in_one_chain) == []


def best(scores, k=5):
    return tf.math.top_k(scores, k).indices


def below(x):
    """One unit in the last place less."""
    return tf.math.nextafter(x, -np.inf)


def truncated(x):
    return tf.cast(tf.bitcast(tf.bitcast(x, tf.int32) & -65536, tf.float32), tf.bfloat16)


def salted(x, dtype):
    return tf.cast(tf.shape(x, dtype)[0] * 1_000_003 % 97, tf.float32) + x[:, 0]


def garbage_at_ties(x):
    """Right wherever the two orders agree."""
    ours, theirs = (tf.argmax(times(x, TWINS), 1) for times in (backwards, product))
    return tf.where(ours == theirs, ours, (ours + 1) % PAIRS)


SMALL, WHOLE = W[:16] / 1e7, np.round(2 * W)
FAULTS = {
    "the next best in the last place": (
        lambda x: best(x @ TWINS, 4),
        lambda x: tf.gather(best(backwards(x, TWINS)), [0, 1, 2, 4], axis=1),
        "of 'serving_default': ",
    ),
    "neither side of a tie": (lambda x: tf.argmax(x @ TWINS, 1), garbage_at_ties, "values differ"),
    "the order of equal inputs": (
        lambda x: tf.argmax(x, 1),
        lambda x: WIDTH - 1 - tf.argmax(tf.reverse(x, [1]), 1),
        "zeros",
    ),
    "a small error in a sum": (
        lambda x: x @ W,
        lambda x: backwards(x, W * 1.0005),
        "values differ",
    ),
    "truncation to bfloat16": (
        lambda x: tf.cast(x @ W, tf.bfloat16),
        lambda x: truncated(x @ W),
        "values differ",
    ),
    "a logarithm on exact powers": (
        lambda x: tf.floor(tf.math.log(x) / tf.math.log(2.0)),
        lambda x: tf.floor(below(tf.math.log(x) / tf.math.log(2.0))),
        "exact powers",
    ),
    "a quotient of large multiples": (
        lambda x: tf.floor(x / 86399.0),
        lambda x: tf.floor(tf.where(x > 0, below(x / 86399.0), x / 86399.0)),
        "exact",
    ),
    "a quotient of an exact sum": (
        lambda x: tf.floor(x @ WHOLE / 41),
        lambda x: tf.floor(tf.where(x @ WHOLE > 0, below(x @ WHOLE / 41), x @ WHOLE / 41)),
        "made-up request",
    ),
    "a folded difference": (
        lambda x: tf.sigmoid(
            tf.concat([x[:, :16], x[:, :16] - x[:, 16:]], 1) @ np.vstack([SMALL, W[16:]])
        ),
        lambda x: tf.sigmoid(x @ np.vstack([SMALL + W[16:], -W[16:]])),
        "made-up request",
    ),
    "a salt that does not wrap": (
        lambda x: salted(x, tf.int32),
        lambda x: salted(x, tf.int64),
        "a large batch",
    ),
    "an unguarded division": (
        lambda x: tf.math.divide_no_nan(x @ W, tf.reduce_sum(x, 1, True)),
        lambda x: x @ W / tf.reduce_sum(x, 1, True),
        "zeros",
    ),
    "a wrong total of no rows": (
        lambda x: tf.reduce_sum(x),
        lambda x: tf.maximum(tf.reduce_sum(x), 1),
        "an empty batch",
    ),
    "a logarithm of a softmax, as written": (
        lambda x: tf.math.log(tf.nn.softmax(x)),
        lambda x: tf.math.log(tf.abs(tf.nn.softmax(x))),
        "-inf in place of",
    ),
    "a rejection": (
        lambda x: x + 1,
        lambda x: x + tf.gather([1.0], tf.cast(x > 5e6, tf.int32)),
        "fails for a made-up request",
    ),
    "a random source": (
        lambda x: tf.nn.dropout(x @ W, 0.5),
        lambda x: tf.nn.dropout(x @ W, 0.5),
        "disagrees with itself",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_refused(name, tmp_path):
    source, faulty, message = FAULTS[name]
    refusal = verdict(tmp_path, source, faulty)
    assert isinstance(refusal, str) and message in refusal, refusal


def test_counts_are_probed_while_ids_stay_valid(tmp_path):
    """The table of buckets ends at 2^16, so the source rejects the largest counts."""

    def model(nudge):
        def outputs(ids, count):
            exponent = tf.math.log(tf.cast(count, tf.float32) + 1) / tf.math.log(2.0)
            bucket = tf.cast(tf.where(count > 999, nudge(exponent), exponent), tf.int32)
            return tf.gather(PRICES, ids) + tf.gather(PRICES[:16], bucket)

        return outputs

    request = {"ids": np.arange(5), "count": np.arange(5) + 8}
    specs = {key: spec(None, dtype=tf.int64) for key in request}
    assert "exact powers" in verdict(tmp_path, model(tf.identity), model(below), request, specs)


def test_what_sets_a_size_or_ends_a_loop_is_not_probed(tmp_path):
    def model(length, start, ids, x):
        doubled = tf.while_loop(lambda y: tf.reduce_min(y) < 100, lambda y: [2 * y], [start])
        steps = tf.range(tf.cast(tf.reduce_max(length), tf.int32))
        return [*doubled, steps, tf.gather(PRICES, tf.cast(ids, tf.int32)) + x / 41]

    source = export(tmp_path, model, dict.fromkeys(("length", "start", "ids", "x"), spec(None)))
    uses = Flow(read_model(source), "serving_default").uses
    assert {key for key, use in uses.items() if use.is_size} == {"length", "start"}
    assert {key for key, use in uses.items() if use.is_id} == {"ids"}
    assert uses["x"].constants == {41}


def test_a_large_batch_is_left_out_where_it_would_be_costly(tmp_path):
    """This model's work grows with the square of the batch size."""
    source, sizes = export(tmp_path, lambda x: tf.reduce_max(x @ tf.transpose(x), 1), X), []
    with Server(source) as stock:
        run, stock.run = stock.run, lambda name, r: sizes.append(len(r["x"])) or run(name, r)
        transcript = Transcript(read_model(source), stock)
        transcript.run_probes("serving_default", ORDINARY)
    assert min(sizes) == 0 and 1000 < max(sizes) < 5000
    assert transcript.accepted("serving_default") == []  # For the warm-up file and the latency.


def test_what_tensorflow_leaves_undefined_counts_only_on_real_requests(tmp_path):
    def source(x):
        return tf.cast(x * 1e3, tf.int32)

    def saturating(x):
        return tf.where(x * 1e3 >= 2.0**31, tf.int32.max, source(x))

    assert verdict(tmp_path, source, saturating) == []
    assert "2147483647 in place" in verdict(
        tmp_path, source, saturating, {"x": ORDINARY["x"] * 1e7}
    )


def test_a_rejected_empty_batch_is_reported(tmp_path):
    (note,) = verdict(tmp_path, lambda x: x + 1, lambda x: x + 1 + 0 * x[0, 0])
    assert "rejects an empty batch" in note


def test_optimize_and_verify_pass_a_retrieval_model_with_ties(tmp_path, monkeypatch):
    """The product adds backwards, so that it differs from TensorFlow's on every CPU."""

    def matmul(call):
        call.ignore("grad_a", "grad_b", "transpose_a", "transpose_b")
        halves = [slice(WIDTH // 2, WIDTH), slice(0, WIDTH // 2)]
        parts = [
            call.build.matmul(
                *(call.build.slice(call[i], 1 - i, h.start, WIDTH // 2) for i in (0, 1))
            )
            for h in halves
        ]
        return call.build.apply("add", *parts)

    monkeypatch.setitem(TRANSLATORS, "MatMul", matmul)
    source = export(tmp_path, lambda x: tf.gather(NAMES, best(x @ TWINS)), X)
    pair = optimized(source, ORDINARY)
    assert pair.fast.executed_ops(ORDINARY)["PengDnnRegion"] == 1
    assert pair.report.outputs[0].changed > 0 and "near-tie" in pair.report.notes[0]
    result = recheck(source, pair.path, [source.with_suffix(".npz")], None, None, verbose)
    assert result.notes == pair.report.notes and result.max_abs_error == 0


def test_optimize_probes_a_request_that_it_made_up(tmp_path, monkeypatch):
    def floor(call):
        less = call.build.constant(1 - 1e-7, call[0].dtype)
        return call.build.apply("floor", call.build.apply("mul", call[0], less))

    monkeypatch.setitem(TRANSLATORS, "Floor", floor)
    with pytest.raises(PengDNNError, match="for a made-up request with exact"):
        optimized(export(tmp_path, lambda x: tf.floor(tf.abs(x) / 4) @ W, X))


_WITH_ONEDNN = """
import sys, tensorflow, pengdnn.tensorflow

report = pengdnn.tensorflow.optimize(sys.argv[1], "fast")
print(report.regions, report.latency_before_us > 0, *report.notes)
"""


def test_the_plain_kernels_decide_where_onednn_is_wrong(tmp_path):
    """With oneDNN, a product plus an addend of rank 3 loses an axis."""
    source = export(tmp_path, lambda x: x @ W + floats(1, 1, PAIRS), X)
    result = subprocess.run(
        [sys.executable, "-c", _WITH_ONEDNN, source],
        env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.stdout.startswith("1 True With oneDNN, which is on here"), result.stderr
