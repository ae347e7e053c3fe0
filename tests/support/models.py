"""Exports small TensorFlow models, optimizes them, and runs both sides."""

import itertools
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import pengdnn.tensorflow
from pengdnn.bridges.tensorflow import optimizer
from pengdnn.bridges.tensorflow.op_library import fallback_count
from pengdnn.targets import host_target
from support.effort import IS_THOROUGH

v1 = tf.compat.v1
# Python cannot read a message in which TensorFlow quotes a request's bytes.
REJECTIONS = tf.errors.InvalidArgumentError, UnicodeDecodeError
_numbers = itertools.count()


def spec(*shape, dtype=tf.float32):
    return tf.TensorSpec(shape, dtype)


def variable(*shape, seed=0):
    scale = shape[0] ** -0.5 if len(shape) > 1 and shape[0] else 1
    values = np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)
    return tf.Variable(values * np.float32(scale))


def export(folder, function, specs, tracked=(), **other_signatures):
    """`function` takes keyword inputs, and returns a tensor or a list of them."""

    def signature(function, specs):
        def serve(**inputs):
            return {f"y{i:02}": y for i, y in enumerate(tf.nest.flatten(function(**inputs)))}

        return tf.function(serve, autograph=False).get_concrete_function(**specs)

    root, path = tf.Module(), Path(folder) / f"model{next(_numbers)}"
    root.tracked = list(tracked)
    every = {"serving_default": (function, specs), **other_signatures}
    tf.saved_model.save(root, str(path), {name: signature(*pair) for name, pair in every.items()})
    return path


class Loaded:
    """A model in a session, through TensorFlow's own v1 loader."""

    def __init__(self, path, config=None):
        self.session = v1.Session(graph=tf.Graph(), config=config)
        self.signatures = v1.saved_model.loader.load(
            self.session, ["serve"], str(path)
        ).signature_def

    def __call__(self, request, signature="serving_default", **options):
        signature = self.signatures[signature]
        feeds = {signature.inputs[key].name: value for key, value in request.items()}
        fetches = [info.name for _, info in sorted(signature.outputs.items())]
        return self.session.run(fetches, feeds, **options)

    def executed_ops(self, request, signature="serving_default"):
        """From the executor's own trace of one request."""
        metadata, options = (
            v1.RunMetadata(),
            v1.RunOptions(trace_level=v1.RunOptions.SOFTWARE_TRACE),
        )
        self(request, signature, options=options, run_metadata=metadata)
        steps = (step for device in metadata.step_stats.dev_stats for step in device.node_stats)
        return Counter(step.timeline_label.partition(" = ")[2].partition("(")[0] for step in steps)


def as_a_function(path):
    """Through `tf.saved_model.load`, where Grappler knows more shapes than in a session."""
    model = tf.saved_model.load(str(path))

    def call(inputs):
        results = model.signatures["serving_default"](**inputs)
        return [results[name].numpy() for name in sorted(results)]

    return call


@dataclass
class Pair:
    report: pengdnn.tensorflow.Report
    stock: Loaded
    fast: Loaded
    path: Path

    def assert_agree(self, request, signature="serving_default"):
        results = self.fast(request, signature)
        assert_same(results, self.stock(request, signature))
        return results

    def assert_fused(self, request, signature="serving_default", regions=1, leaving=()):
        fallbacks = fallback_count()
        results = self.assert_agree(request, signature)
        assert fallback_count() == fallbacks
        ops = self.fast.executed_ops(request, signature)
        assert ops["PengDnnRegion"] == regions, (ops, self.report.left)
        assert {stay.op for stay in self.report.left} == set(leaving), self.report.left
        return results


def assert_same(actual, expected):
    for new, old in zip(actual, expected, strict=True):
        new, old = np.asarray(new), np.asarray(old)
        assert (new.shape, new.dtype) == (old.shape, old.dtype)
        if old.dtype.kind == "f":
            np.testing.assert_allclose(new, old, rtol=1e-4, atol=1e-5)
        else:
            np.testing.assert_array_equal(new, old)


def assert_same_outcome(pair, request):
    """The same results, or else an InvalidArgument from both. Returns whether it was results."""
    try:
        expected = pair.stock(request)
    except REJECTIONS:
        with pytest.raises(REJECTIONS):
            pair.fast(request)
        return False
    assert_same(pair.fast(request), expected)
    return True


def optimized(source, request=None, **options):
    out, inputs = Path(f"{source}-fast"), None
    if request is not None:
        np.savez(inputs := Path(f"{source}.npz"), **request)
    with pytest.MonkeyPatch.context() as patch:
        if not IS_THOROUGH and "targets" not in options:
            # The baseline's image would double the time.
            patch.setattr(optimizer, "with_baselines", lambda targets: [host_target()])
        report = pengdnn.tensorflow.optimize(source, out, inputs=inputs, **options)
    return Pair(report, Loaded(source), Loaded(out), out)
