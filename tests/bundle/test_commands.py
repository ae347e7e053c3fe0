"""`export` and `refresh`, and the other commands on a bundle."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import pengdnn
from pengdnn.bundle import export as bundles
from pengdnn.bundle.manifest import read_manifest
from support.bundles import assert_agree, ranker, request
from support.models import Loaded, export, spec, variable


@pytest.fixture
def without_compiling(monkeypatch):
    monkeypatch.delattr("pengdnn.compiler.emit")


def test_export_with_no_request(cli, source, tmp_path):
    assert "The server batches its requests" in cli(
        "export", source, "-o", "out", "--json", "r.json"
    )
    assert_agree(tmp_path / "out", source, request(50))
    assert json.loads((tmp_path / "r.json").read_text())["max_abs_error"] < 1e-6
    assert "already exists" in cli("export", source, "-o", "out", fails=True)
    assert "no signature 'x'" in cli("export", source, "-o", "b", "--signature", "x", fails=True)
    assert "is a bundle" in cli("optimize", "out", "-o", "b", fails=True)


def test_what_is_in_the_way_is_listed(cli, tmp_path):
    count = tf.Variable(0.0)

    def model(x):
        return tf.asinh(x, name="odd") + count.assign_add(1)

    message = cli(
        "export", export(tmp_path, model, {"x": spec(None)}, [count]), "-o", "b", fails=True
    )
    assert "/odd': there is no kernel" in message
    assert "AssignAddVariableOp" in message and "Use `pengdnn optimize`" in message


def test_a_bundle_that_disagrees_never_appears(cli, source, monkeypatch):
    def with_another_table(whole, programs, draft=bundles.Draft):
        name = next(n for n, x in whole.weights.items() if np.shape(x) == (40, 8))
        whole.weights[name] = whole.weights[name] + 0.01
        return draft(whole, programs)

    monkeypatch.setattr(bundles, "Draft", with_another_table)
    assert "disagrees with the source" in cli("export", source, "-o", "out", fails=True)


def test_refresh_takes_new_weights_and_vocabularies(cli, bundle, tmp_path, without_compiling):
    retrained = ranker(tmp_path, seed=3)
    cli("refresh", bundle, "--from", retrained, "-o", "new")
    model = assert_agree(tmp_path / "new", retrained, request(50))
    assert not np.allclose(model(request(50))["y00"], pengdnn.load(bundle)(request(50))["y00"])
    assert read_manifest(tmp_path / "new").programs == read_manifest(bundle).programs
    assert "disagrees" in cli("verify", retrained, bundle, fails=True)


def test_refresh_refuses_a_changed_graph(cli, bundle, tmp_path):
    grown = ranker(tmp_path, rows=41)
    message = cli("refresh", bundle, "--from", grown, "-o", "new", fails=True)
    assert "has shape (41, 8) in place of (40, 8)" in message
    w, specs = variable(3, 4), {"x": spec(None, 3)}
    old, *others = (
        export(tmp_path, lambda x, f=f: f(x @ w), specs, [w])
        for f in (lambda y: y * 2, lambda y: y * 2.000001, tf.tanh)
    )
    cli("export", old, "-o", "old")
    for other in others:
        assert "is not the one in" in cli(
            "refresh", "old", "--from", other, "-o", "new", fails=True
        )


@pytest.mark.parametrize(
    ("precision", "stored", "limit"),
    [("bf16", "bfloat16", 0.01), ("int8", "int8", 0.01), ("int4", "uint8", 0.02)],
)
def test_lower_precision_is_gated_and_refreshed(cli, tmp_path, precision, stored, limit):
    old, new = (ranker(tmp_path, seed, width=128) for seed in (0, 1))
    np.savez(tmp_path / "r.npz", **request(200))
    options = "--inputs", "r.npz", "--precision", precision
    assert "no table or layer" in cli(
        "export", old, "-o", "b", *options, "--max-error", 1e-9, fails=True
    )
    assert f"Tables: 1 in {precision}" in cli(
        "export", old, "-o", "b", *options, "--max-error", limit
    )
    cli("refresh", "b", "--from", new, "-o", "c")
    for folder, source in (tmp_path / "b", old), (tmp_path / "c", new):
        error = pengdnn.load(folder)(request(200))["y00"] - Loaded(source)(request(200))[0]
        assert 1e-6 < abs(error).max() < limit
        types = {weight.type for weight in read_manifest(folder).weights}
        assert stored in types


def test_verify_explain_and_bench(cli, source, copy, tmp_path):
    assert "agree within" in cli("verify", source, copy) and "agree within" in cli("verify", copy)
    assert "Input   city" in (text := cli("explain", copy)) and "Batch 32 takes" in text
    cli("bench", source, copy, "--json", "times.json")
    times = json.loads((tmp_path / "times.json").read_text())
    assert [each["model"] for each in times] == [str(source), str(copy)]
    shutil.copytree(copy, tmp_path / "versions/7")
    assert "Using version 7" in cli("explain", "versions")
    np.savez(copy / "answers.npz", **pengdnn.load(copy)(request(32, seed=1)))
    assert "is not what it was" in cli("verify", copy, fails=True)
