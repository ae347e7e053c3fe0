"""Models as they lie on disk: as text, in numbered versions, under odd names, and damaged."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import pengdnn.tensorflow
from pengdnn.bridges.tensorflow.model.serving import first_line
from support.arrays import floats
from support.models import Loaded, assert_same, export, optimized, spec, v1, variable

REQUEST = {"ids": np.arange(5, dtype=np.int32)}


def ranker(folder, seed):
    table, w = variable(2000, 16, seed=seed), variable(16, 3)
    specs = {"ids": spec(None, dtype=tf.int32)}
    return export(folder, lambda ids: tf.gather(table, ids) @ w, specs, [table, w])


@pytest.fixture(scope="module")
def old_and_new(tmp_path_factory):
    return [ranker(tmp_path_factory.mktemp("folders"), seed) for seed in (0, 1)]


def test_a_model_saved_as_text(cli, tmp_path):
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.float32, (None, 4))
        y = tf.sigmoid(x @ v1.get_variable("w", (4, 4)))
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder("text")
        signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save(as_text=True)
    optimized(tmp_path / "text").assert_fused({"x": floats(3, 4)})
    assert [file.name for file in Path("text-fast").glob("saved_model.*")] == ["saved_model.pb"]
    assert "Time, us" in cli("explain", "text")

    text = Path("text/saved_model.pbtxt")
    text.write_bytes(text.read_bytes()[:999])
    assert "saved_model.pbtxt is damaged" in cli("explain", "text", fails=True)


def test_the_highest_version_is_taken_and_named(cli, old_and_new, tmp_path):
    old, new = old_and_new
    for name, model in {"9": old, "10": new, "backup": old}.items():
        shutil.copytree(model, f"base/{name}")
    np.savez("r.npz", **REQUEST)
    choice, inputs = "Using version 10, the highest in base.", ["--inputs", "r.npz"]

    assert pengdnn.tensorflow.optimize("base", "fast/1").source == "base/10"
    assert_same(Loaded("fast/1")(REQUEST), Loaded(new)(REQUEST))
    assert choice in cli("verify", "base", "fast", *inputs)
    assert choice in cli("explain", "base")
    assert choice in cli("bench", "base", *inputs)

    assert choice in cli("optimize", "base", "-o", "base/11", "--json", "report.json")
    assert json.loads(Path("report.json").read_text())["source"] == "base/10"
    assert_same(Loaded("base/11")(REQUEST), Loaded(new)(REQUEST))
    assert "both models are base/11" in cli("verify", "base", "base/11", *inputs, fails=True)

    Path("base/12").mkdir()  # Serving would not fall back on 11 either.
    assert "base/12 is not a SavedModel folder" in cli("explain", "base", fails=True)


@pytest.mark.parametrize(
    ("name", "precision"), [("run[1]*?", "int8"), (os.fsdecode(b"a\\b\xff"), "f32")]
)
def test_paths_that_tensorflow_would_misread(name, precision, cli, old_and_new):
    source = shutil.copytree(old_and_new[0], Path(name, "model"))
    np.savez(request := Path(name, "r.npz"), **REQUEST)
    out, options = Path(name, "fast"), ["--inputs", request, "--precision", precision]
    text = cli("optimize", source, "-o", out, *options)
    assert "load it by a path without" in text and ("1 in int8" in text) == (precision == "int8")
    moved = Loaded(out.rename("moved"))
    assert moved.executed_ops(REQUEST)["PengDnnRegion"] == 1
    np.testing.assert_allclose(moved(REQUEST), Loaded(old_and_new[0])(REQUEST), atol=0.01)


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("*.data*", lambda old: old[:50], "model/variables is truncated or damaged"),
        ("*.data*", lambda old: old[:99] + b"xx" + old[101:], "damaged (TensorBundle at"),
        ("*.index", lambda old: old[:50], "model/variables is truncated or damaged"),
        ("*.data*", None, "variables.data-00000-of-00001; No such file"),
        ("*.index", None, "its weights are missing"),
    ],
)
def test_damaged_weights_are_named(pattern, damage, message, cli, old_and_new):
    (file,) = shutil.copytree(old_and_new[0], Path("model")).glob(f"variables/{pattern}")
    if damage:
        file.write_bytes(damage(file.read_bytes()))
    else:
        file.unlink()
    assert message in cli("optimize", "model", "-o", "out", fails=True)


def test_the_cause_is_found_among_tensorflows_stack_traces():
    with v1.Session(graph=tf.Graph()) as session, pytest.raises(tf.errors.OpError) as in_session:
        ids = v1.placeholder(tf.int32)
        session.run(tf.gather([1.0], ids), {ids: [3]})
    with pytest.raises(tf.errors.OpError) as in_function:
        tf.function(lambda ids: tf.gather([1.0], ids))(tf.constant([3]))
    for caught in in_session, in_function:
        assert first_line(caught.value) == "indices[0] = 3 is not in [0, 1)"
