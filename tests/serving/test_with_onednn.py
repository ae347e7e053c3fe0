"""The commands where oneDNN makes stock TensorFlow wrong. Each takes two processes."""

import os
import subprocess
import sys

import numpy as np
import tensorflow as tf

from support.arrays import floats
from support.models import export, optimized, spec

W, ADDEND, X = floats(8, 5), floats(1, 1, 5), {"x": spec(None, 8)}


def with_onednn(*arguments):
    command = [sys.executable, "-m", "pengdnn", *arguments]
    settings = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1"}
    return subprocess.run(command, env=settings, capture_output=True, text=True)


def test_verify_passes_a_right_model_and_still_refuses_a_wrong_one(tmp_path):
    source = export(tmp_path, lambda x: x @ W + ADDEND, X)
    right = optimized(source, {"x": floats(9, 8)}).path
    wrong = optimized(export(tmp_path, lambda x: x @ W - ADDEND, X)).path
    passed, refused = (
        with_onednn("verify", source, model, "--inputs", f"{source}.npz")
        for model in (right, wrong)
    )
    assert passed.returncode == 0 and "stock TensorFlow gives other results" in passed.stdout
    assert refused.returncode == 1 and "values differ" in refused.stderr


def test_the_gate_measures_from_the_plain_kernels(tmp_path):
    w = tf.Variable(W)
    source = export(tmp_path, lambda x: x @ w + ADDEND, X, [w])
    np.savez(tmp_path / "x.npz", x=floats(9, 8) / 10)
    options = "--inputs", tmp_path / "x.npz", "--precision", "f16"
    result = with_onednn("optimize", source, "-o", tmp_path / "fast", *options)
    assert "1 in f16" in result.stdout and "gives other results" in result.stdout, result.stderr


def test_a_request_that_only_onednn_rejects_names_the_switch(tmp_path):
    source = export(tmp_path, lambda x: tf.reduce_sum(x @ W + ADDEND, 2), X)
    result = with_onednn("optimize", source, "-o", tmp_path / "fast")
    assert "Only oneDNN's kernels fail on it: set TF_ENABLE_ONEDNN_OPTS=0" in result.stderr
