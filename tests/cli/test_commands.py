import hashlib
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from pengdnn.bridges.tensorflow.translate.ops import TRANSLATORS
from pengdnn.cli.info import counter_notes
from pengdnn.targets import TARGETS, host_target, runs_here
from support.arrays import floats
from support.models import Loaded, assert_same, export, spec, variable

REQUEST = {"ids": np.arange(5), "x": floats(5, 4)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    table, w = variable(7, 6), variable(10, 3)

    def tower(ids, x):
        hidden = tf.concat([tf.gather(table, ids), x], 1) @ w
        return tf.math.lgamma(tf.nn.softmax(hidden), name="bold/lgamma")

    specs = {"ids": spec(None, dtype=tf.int32), "x": spec(None, 4)}
    return export(tmp_path_factory.mktemp("cli"), tower, specs, [table, w])


def digest(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


def test_optimize_reports_and_leaves_the_source_alone(cli, model, tmp_path):
    np.savez("request.npz", **REQUEST)
    before = digest(model)
    text = cli(
        "optimize", model, "-o", "new/fast", "--inputs", "request.npz", "--json", "report.json"
    )
    for expected in "1 ResourceGather", "Lgamma", "Largest error", "us before", "verified here":
        assert expected in text
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["regions"] == 1 and report["nodes_after"] < report["nodes_before"]
    assert report["max_abs_error"] < 1e-5
    assert digest(model) == before
    assert_same(Loaded("new/fast")(REQUEST), Loaded(model)(REQUEST))

    text = cli("bench", model, "new/fast", "--clients", 2, "--json", "times.json")
    assert "new/fast" in text and "1.00x" in text
    assert all(row["median_us"] > 0 for row in json.loads((tmp_path / "times.json").read_text()))


def test_explain_gives_reasons(cli, model):
    text = cli("explain", model)
    assert "1 MatMul" in text and "there is no kernel for this op" in text and "bold/lgamma" in text


def test_explain_shows_the_graph_after_each_pass(cli, model):
    text = cli("explain", model, "--passes")
    built, _, rest = text.partition("Region 1, after fusion:")
    assert "Region 1, after building:" in built and "MatMul(" in built
    assert "form=" not in built and "form=" in rest.partition("after layouts:")[2]


def test_models_that_cannot_be_read(cli, model, tmp_path):
    def refusal(path):
        return cli("optimize", path, "-o", "out", fails=True)

    assert "does not exist" in refusal("nowhere")
    for name in "model.keras", "model.h5":
        (tmp_path / name).touch()
        assert ".export('model')" in refusal(name)
    shutil.copytree(model, "versions/1")
    assert "Did you mean versions/1?" in refusal("versions/1/variables")
    (data,) = (tmp_path / "versions/1/variables").glob("*.data*")
    data.write_bytes(data.read_bytes()[:50])
    assert "TensorFlow cannot load" in refusal("versions/1")
    protobuf = tmp_path / "versions/1/saved_model.pb"
    for content in protobuf.read_bytes()[:999], b"":
        protobuf.write_bytes(content)
        assert "is damaged" in refusal("versions/1")
    tf.saved_model.save(tf.Module(), "bare")
    assert "no serving signature" in refusal("bare")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ids": None, "idz": np.arange(5)}, "lacks 'ids', and has 'idz' instead"),
        ({"x": floats(5, 3)}, "'x' has shape (5, 3), but (None, 4) is needed"),
        ({"ids": np.arange(5) + 2**31}, "'ids' has int64 values that int32 cannot hold"),
        ({"x": np.full((5, 4), "a")}, "'x' has type <U1, but float32 is needed"),
        ({"x": np.full((5, 4), None)}, "'x' holds None, but float32 is needed"),
        ({"ids": np.arange(5) + 3}, "the source model rejects the request: indices[4] = 7"),
    ],
)
def test_requests_that_do_not_fit(change, message, cli, model):
    np.savez("request.npz", **{k: v for k, v in (REQUEST | change).items() if v is not None})
    assert message in cli("optimize", model, "-o", "out", "--inputs", "request.npz", fails=True)


def test_other_bad_arguments(cli, model, tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "text.npz").write_text("ids,x")
    for message, arguments in {
        "already exists": ["-o", "taken"],
        "inside the source": ["-o", model / "fast"],
        "is not an .npz file": ["-o", "out", "--inputs", "text.npz"],
        "lost.npz does not exist": ["-o", "out", "--inputs", "lost.npz"],
        "unknown target 'z80'": ["-o", "out", "--target", "neon,z80"],
        "cannot write": ["-o", "out", "--json", "no/folder.json"],
    }.items():
        assert message in cli("optimize", model, *arguments, fails=True)


def test_nothing_is_written_if_the_models_disagree(cli, model, monkeypatch):
    monkeypatch.setitem(TRANSLATORS, "Softmax", lambda call: call.build.apply("sigmoid", call[0]))
    assert "disagrees with the source on 'y00'" in cli("optimize", model, "-o", "out", fails=True)


def test_it_says_why_no_request_can_be_made_up(cli, tmp_path):
    w = variable(4, 3)

    def parse(examples):
        return tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([4], tf.float32)})["x"] @ w

    source = export(tmp_path, parse, {"examples": spec(None, dtype=tf.string)}, [w])
    message = cli("optimize", source, "-o", "out", fails=True)
    assert "cannot make up a request" in message and "--inputs" in message


def test_no_tensorflow_and_no_compiler(model, tmp_path):
    def refusal(setup, **environment):
        script = f"import sys; {setup}; import pengdnn.cli; pengdnn.cli.main()"
        command = [sys.executable, "-c", script, "optimize", model, "-o", tmp_path / "out"]
        result = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True
        )
        assert result.returncode == 1 and "Traceback" not in result.stderr
        assert not (tmp_path / "out").exists()
        return result.stderr

    assert "this needs TensorFlow" in refusal("sys.modules['tensorflow'] = None")
    empty_cache = {"PENGDNN_CACHE_DIR": str(tmp_path / "cache"), "CXX": "no-such-compiler"}
    assert "Install g++, or set CXX" in refusal("pass", **empty_cache)


@pytest.mark.parametrize(("target", "instruction"), [("avx2", "vfmadd231ps"), ("neon", "fmla")])
def test_kernel_prints_vector_code(target, instruction, cli):
    assert instruction in cli(
        "kernel", "matmul", "64x32", "--post-ops", "bias,relu", "--target", target
    )


def test_kernel_refuses_what_it_does_not_know(cli):
    assert "KxN" in cli("kernel", "matmul", "64", fails=True)
    assert "unknown post-op 'rleu'" in cli(
        "kernel", "matmul", "4x4", "--post-ops", "rleu", fails=True
    )
    assert "no kernel 'fft'" in cli("kernel", "fft", "4x4", fails=True)


def test_info(cli, monkeypatch):
    text = cli("info")
    assert host_target().name in text and "cycles per tick" in text and tf.__version__ in text
    foreign = next(name for name, target in TARGETS.items() if not runs_here(target))
    monkeypatch.setenv("PENGDNN_TARGET", foreign)
    assert f"PENGDNN_TARGET is {foreign}" in cli("info", fails=True)


def test_counter_notes():
    assert counter_notes("x86_64", 1, 0, "2.20.0") == []
    assert counter_notes("aarch64", 23, 10**8, "2.23.0") == []
    assert "own executor" in counter_notes("aarch64", 23, 10**8, "2.20.0")[0]
    assert "sysfs" in counter_notes("aarch64", 1, 10**8, None)[0]


def test_bench_operators(tmp_path):
    script = (
        "import pengdnn.measure.shapes as s; s.RANKING_LAYERS, s.BATCHES = [(64, 32)], [8];"
        "import pengdnn.cli; pengdnn.cli.main()"
    )
    command = [
        sys.executable,
        "-c",
        script,
        "bench",
        "--operators",
        "--json",
        tmp_path / "ops.json",
    ]
    assert "FMA peak" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    first, *rest = json.loads((tmp_path / "ops.json").read_text())["problems"]
    assert first["problem"] == "linear 8x64x32" and first["share_of_peak"] > 0 and rest
    assert {"pengdnn", "numpy", "tensorflow"} <= set(first["microseconds"])


def test_build_op_replaces_a_library_without_touching_the_old_file(cli, tmp_path):
    assert f"TensorFlow {tf.__version__}" in cli("build-op", "-o", "op")
    (tmp_path / "mapped").hardlink_to(library := tmp_path / "op/pengdnn_op.so")
    cli("build-op", "-o", "op")
    assert library.read_bytes().startswith(b"\x7fELF") and not library.samefile("mapped")
    package = tmp_path / "op/bazel/pengdnn"
    assert "alwayslink" in (package / "BUILD.bazel").read_text()
    for source in [*package.rglob("*.cc"), *package.rglob("*.h")]:
        for header in re.findall(r'#include "((?!absl/|tensorflow/).*)"', source.read_text()):
            assert (package / header).is_file()
    assert "mapped" in cli("build-op", "-o", "mapped", fails=True)
