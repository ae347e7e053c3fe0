"""What a user sees, from a process of its own."""

import subprocess
import sys

import tensorflow as tf

from pengdnn.bridges.tensorflow import op_library
from pengdnn.cli import output
from support.models import export, spec, variable


def run(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_optimize_says_each_thing_once(tmp_path, monkeypatch):
    w, specs = variable(4, 3), {"x": spec(None, 4)}
    serve = (lambda x: tf.nn.relu(x @ w), specs)
    model = export(tmp_path, *serve, [w], serve=serve)
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")  # It announces itself.
    op_library.library()  # So does its first build.
    result = run("-m", "pengdnn", "optimize", model, "-o", tmp_path / "fast")
    assert result.stderr.splitlines() == [
        "Reading the model ...",
        "Compiling regions ...",
        "Copying the model ...",
        "Checking against the source ...",
        "Measuring latency ...",
    ]
    assert "2 fused regions" in result.stdout and result.stdout.count("MatMul") == 1


def test_a_log_names_each_phase_once(capsys):
    with output.progress() as progress:
        for step in "Checking: avx512", "Checking: avx2", "Measuring":
            progress(step)
    assert capsys.readouterr().err == "Checking ...\nMeasuring ...\n"


def test_native_logs_are_shown_after_a_crash_or_on_request(monkeypatch):
    def log(ending):
        script = (
            "import os; from pengdnn.cli.quiet import quiet\n"
            f"with quiet(): os.write(2, b'native'); {ending}"
        )
        return run("-c", script).stderr

    assert log("pass") == ""
    assert log("os._exit(134)") == "native"
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "0")
    assert log("pass") == "native"
