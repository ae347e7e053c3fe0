"""The fallback in a process of its own, which has one thread and logs its warnings."""

import os
import subprocess
import sys

from support.models import export, optimized, spec, variable

CLIENT = """
import sys
import numpy as np
import tensorflow as tf
from pengdnn.bridges.tensorflow import op_library
from pengdnn.bridges.tensorflow.model.serving import Server
from pathlib import Path

op_library.register()
with Server(Path(sys.argv[1]), threads=1) as server:
    for width in 2, 3, 300, 2, 4:
        (y,) = server.run("serving_default", {"x": np.ones((500, width, 64), np.float32)})
        assert y.shape == (500, width, 8)
print(op_library.fallback_count())
"""


def test_it_warns_once_and_counts_every_run(tmp_path):
    w = variable(64, 8)
    pair = optimized(export(tmp_path, lambda x: x @ w, {"x": spec(None, 2, 64)}, [w]))
    result = subprocess.run(
        [sys.executable, "-c", CLIENT, pair.path],
        env=os.environ | {"TF_CPP_MIN_LOG_LEVEL": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.stdout == "3\n", result.stderr
    (warning,) = (line for line in result.stderr.splitlines() if "own kernels" in line)
    assert "has shape [500, 3, 64], but" in warning
