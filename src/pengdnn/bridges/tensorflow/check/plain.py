"""Runs a model on TensorFlow's own kernels, where this process has oneDNN's.

TensorFlow reads that switch once, so it takes another process.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow import op_library
from pengdnn.bridges.tensorflow.model.saved_model import read_model
from pengdnn.bridges.tensorflow.model.serving import Server
from pengdnn.errors import PengDNNError
from pengdnn.precision.answers import Answer, Call, as_arrays

_CHILD = f"from {__name__} import _answer; _answer()"

Results = list[NDArray[Any]] | None


def corrections(
    folder: Path, calls: Sequence[Call], answers: Sequence[Answer]
) -> dict[Answer, Answer]:
    """Answers that oneDNN changed in the source, each with the plain kernels' result as `old`.

    The calls are corrected in place, for later replays.
    """
    right, found = dict(zip(calls, results(folder, calls), strict=True)), {}
    for answer in (each for each in answers if not each.agrees):
        stock, plain, at = answer.call.results, right[answer.call], answer.position
        if stock and plain and not replace(answer, new=plain[at], max_error=None).agrees:
            stock[at], found[answer] = plain[at], replace(answer, old=plain[at])
    return found


def results(folder: Path, calls: Sequence[Call]) -> list[Results]:
    """Each call's results without oneDNN, or None for a call that is rejected."""
    settings = {"TF_ENABLE_ONEDNN_OPTS": "0", "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with tempfile.TemporaryDirectory() as private:
        file = Path(private, "calls")
        file.write_bytes(pickle.dumps([(call.signature, call.request) for call in calls]))
        command = [sys.executable, "-P", "-c", _CHILD, str(folder), str(file)]
        child = subprocess.run(
            command, env=os.environ | settings, capture_output=True, text=True, errors="replace"
        )
        if child.returncode:
            last_line = child.stderr.strip().rpartition("\n")[2]
            raise PengDNNError(last_line or f"it ended with status {child.returncode}")
        return list(pickle.loads(file.read_bytes()))


def _answer() -> None:
    folder, file = map(Path, sys.argv[1:])
    if read_model(folder).uses(op_library.OP_NAME):
        op_library.register()
    found: list[Results] = []
    with Server(folder) as server:
        for signature, request in pickle.loads(file.read_bytes()):
            try:
                found.append(as_arrays(server.run(signature, request)))
            except tf.errors.OpError:
                found.append(None)
    file.write_bytes(pickle.dumps(found))
