"""`verify`, and the files of requests and labels that the commands read."""

import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from pengdnn import PengDNNError
from pengdnn.bridges.tensorflow.model.saved_model import read_model
from pengdnn.bridges.tensorflow.requests import read_requests
from support.arrays import floats
from support.models import export, optimized, spec, v1, variable

ROWS = 300
REQUEST = {
    "ids": np.arange(ROWS, dtype=np.int32) % 7,
    "word": np.array([["é".encode(), b"", b"\xff\0"][i % 3] for i in range(ROWS)], object),
    "x": floats(ROWS, 4),
}


def ranker(folder, seed=0):
    table, w = variable(7, 6), variable(16, 1, seed=seed)

    def score(ids, word, x):
        words = tf.gather(table, tf.strings.to_hash_bucket_fast(word, 7))
        return tf.sigmoid(tf.concat([tf.gather(table, ids), words, x], 1) @ w)

    def parsed(examples):
        x = tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([4], tf.float32)})["x"]
        return x @ w[:4]

    specs = {
        "ids": spec(None, dtype=tf.int32),
        "word": spec(None, dtype=tf.string),
        "x": spec(None, 4),
    }
    return export(
        folder, score, specs, [table, w], parse=(parsed, {"examples": spec(None, dtype=tf.string)})
    )


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    source = ranker(tmp_path_factory.mktemp("verify"))
    return source, optimized(source, REQUEST).path


def examples(request):
    def feature(values):
        kind = {"O": "bytes_list", "f": "float_list", "i": "int64_list"}[values.dtype.kind]
        return {kind: {"value": values.ravel().tolist()}}

    rows = ({key: feature(x[i : i + 1]) for key, x in request.items()} for i in range(ROWS))
    return [tf.train.Example(features={"feature": row}).SerializeToString() for row in rows]


def write_records(path, records):
    with tf.io.TFRecordWriter(str(path), "GZIP" if path.suffix == ".gz" else "") as writer:
        for record in records:
            writer.write(record)


def write_json(path, body):
    path.write_text(json.dumps(body, default=lambda text: {"b64": base64.b64encode(text).decode()}))


def write_instances(path):
    rows = zip(*(array.tolist() for array in REQUEST.values()), strict=True)
    write_json(path, {"instances": [dict(zip(REQUEST, row, strict=True)) for row in rows]})


WRITERS = {
    "objects.npz": lambda path: np.savez(path, **REQUEST),
    "wider.npz": lambda path: np.savez_compressed(
        path,
        **REQUEST
        | {"ids": REQUEST["ids"].astype(np.uint64), "x": np.asfortranarray(REQUEST["x"], float)},
    ),
    "columns.json": lambda path: write_json(
        path, {"inputs": {k: x.tolist() for k, x in REQUEST.items()}}
    ),
    "rows.JSON": write_instances,
    "part-00000": lambda path: write_records(path, examples(REQUEST)),
    "rows.tfrecord.gz": lambda path: write_records(path, examples(REQUEST)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows(name, models, tmp_path):
    WRITERS[name](tmp_path / name)
    found = read_requests([tmp_path / name], read_model(models[0]).signatures)
    for key, expected in REQUEST.items():
        actual = np.concatenate([request[key] for request in found["serving_default"]])
        assert actual.dtype == expected.dtype and actual.tolist() == expected.tolist()


def test_a_model_that_parses_gets_its_examples_whole(models, tmp_path):
    records = examples({"x": np.zeros((ROWS, 4), np.float32)})
    assert records[0].endswith(b"\0")
    write_records(tmp_path / "a.tfrecord", records)
    write_json(tmp_path / "b.json", {"signature_name": "parse", "instances": records})
    np.savez(tmp_path / "c.npz", examples=np.array(records, object))
    found = read_requests(sorted(tmp_path.iterdir()), read_model(models[0]).signatures)
    assert list(found) == ["parse"]
    assert [text for request in found["parse"] for text in request["examples"]] == records * 3


@pytest.mark.parametrize(
    "words",
    [
        np.array(["é", "", "b"]),
        np.array(["é".encode(), b"", b"b"]),
        np.array(["é", b"", "b"], object),
        np.fromiter([np.str_("é"), np.str_(""), np.bytes_(b"b")], object),
    ],
)
def test_numpy_has_many_kinds_of_string(words, models, tmp_path):
    np.savez(tmp_path / "r.npz", ids=[0, 1, 2], word=words, x=floats(3, 4))
    (request,) = read_requests([tmp_path / "r.npz"], read_model(models[0]).signatures)[
        "serving_default"
    ]
    assert request["word"].tolist() == ["é".encode(), b"", b"b"]


def test_a_pickled_object_is_never_built(models, tmp_path):
    np.savez(tmp_path / "r.npz", ids=[0], word=np.array([Path("a")], object), x=floats(1, 4))
    with pytest.raises(PengDNNError, match="holds a Python object, pathlib"):
        read_requests([tmp_path / "r.npz"], read_model(models[0]).signatures)


def inputs(**changes):
    members = {"ids": "[1]", "word": '["a"]', "x": "[[1, 2, 3, 4]]"} | changes
    return '{"inputs": {' + ", ".join(f'"{key}": {text}' for key, text in members.items()) + "}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (inputs(ids="[1.5]"), "'ids' has values that int32 cannot hold"),
        (inputs(ids="[2147483648]"), "'ids' has values that int32 cannot hold"),
        (inputs(ids="[NaN]"), "'ids' has values that int32 cannot hold"),
        (inputs(ids='["1"]'), "'ids' holds '1', but int32 is needed"),
        (inputs(ids="[null]"), "'ids' holds None"),
        (inputs(ids="[7]"), "the source model rejects the request"),
        (inputs(word="[3]"), "'word' holds 3, but string is needed"),
        (inputs(word='[{"b64": "?"}]'), "not valid JSON"),
        (inputs(word='["\\ud800"]'), "'word' has a string that is not valid text"),
        (inputs(x="[[1e39, 0, 0, 0]]"), "'x' has values that float32 cannot hold"),
        (inputs(x="[[1, 2, 3, 4], [1]]"), "'x' has rows of different lengths"),
        (inputs(x='[1, 2, 3, 4], "x": []'), "the key 'x' appears twice"),
        (inputs(x="[1, 2, 3, 4]"), "'x' has shape (4,)"),
        ('{"instances": [{"ids": 1, "x": 2}, {"ids": 1}]}', "instances 1 and 2 has 'x'"),
        ('{"instances": []}', "at least one row"),
        ('{"instances": [1], "inputs": [1]}', 'either "instances" or "inputs"'),
        ('{"signature_name": "rank", "inputs": []}', "asks for the signature 'rank'"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_json_that_does_not_fit(text, message, cli, models, tmp_path):
    (tmp_path / "r.json").write_text(text)
    assert message in cli("verify", *models, "--inputs", "r.json", fails=True)


def test_records_that_do_not_fit(cli, tmp_path):
    w = variable(4, 3)
    source = export(tmp_path, lambda x: x @ w, {"x": spec(None, 4)}, [w])
    whole, short = (examples({"x": floats(ROWS, width)})[0] for width in (4, 3))
    for message, records in {
        "'x' has 4 values in example 1 and 3 in example 2": [whole, short],
        "'x' has shape (1, 3)": [short],
        "lacks 'x'": examples({"y": floats(ROWS, 4)}),
        "not tf.Examples": [b"\xff"],
        "holds no records": [],
    }.items():
        write_records(tmp_path / "r", records)
        assert message in cli("explain", source, "--inputs", "r", fails=True)
    write_records(tmp_path / "r", [whole, whole])
    (tmp_path / "r").write_bytes((tmp_path / "r").read_bytes()[:-9])
    assert "nor whole TFRecords" in cli("bench", source, "--inputs", "r", fails=True)


def test_a_sparse_input_is_given_in_three_parts(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.sparse_placeholder(tf.float32, (None, 4))
        y = tf.reshape(tf.sparse.to_dense(x), (-1, 4)) @ floats(4, 3)
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": y})
    request = {"x/indices": [[0, 1], [2, 3]], "x/values": [1.5, 2], "x/dense_shape": [3, 4]}
    report = optimized(tmp_path / "model", request).report
    assert report.regions == 1 and report.outputs[0].values == 9


def test_verify_reports_on_all_the_requests(cli, models, tmp_path):
    for name in "objects.npz", "rows.JSON":
        WRITERS[name](tmp_path / name)
    (tmp_path / "labels.txt").write_bytes("\ufeff".encode() + b"0\r\n1\r\n" * ROWS)
    files = ["--inputs", "objects.npz", "--inputs", "rows.JSON", "--labels", "labels.txt"]
    text = cli("verify", *models, *files, "--json", "report.json")
    assert "checked on 2 requests" in text and "'parse': not checked" in text and "AUC" in text
    (change,) = json.loads((tmp_path / "report.json").read_text())["outputs"]
    assert change["values"] == 2 * ROWS and change["max_abs_error"] < 1e-5
    assert change["auc_after"] == pytest.approx(change["auc_before"], abs=1e-4)

    for content, message in (
        ("0 1 1", "there are 3 labels"),
        ("0 2", "must be 0 and 1"),
        ("y", "cannot read"),
    ):
        (tmp_path / "labels.txt").write_text(content)
        assert message in cli("verify", *models, *files, fails=True)


def test_verify_notices_other_weights_and_swapped_arguments(cli, models, tmp_path):
    np.savez("r.npz", **REQUEST)
    stale = shutil.copytree(models[1], tmp_path / "stale")
    shutil.copytree(ranker(tmp_path, seed=1) / "variables", stale / "variables", dirs_exist_ok=True)
    assert "disagrees with the source" in cli(
        "verify", models[0], stale, "--inputs", "r.npz", fails=True
    )
    assert "agree within 1 " in cli(
        "verify", models[0], stale, "--inputs", "r.npz", "--max-error", 1
    )
    assert "source model comes first" in cli(
        "verify", *models[::-1], "--inputs", "r.npz", fails=True
    )
    assert "--inputs" in cli("verify", *models, fails=True)
