"""Counts the cache lines that pass from core to core, as two clients take turns on one model.

The op is built so that every write of its own code, and every lock that it takes, is reported to
`line_counter.cc`. Generated code is not counted: it writes only outputs and its thread's scratch.
"""

import ctypes
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf

from pengdnn.bridges.tensorflow.model.serving import Server
from support.models import export, optimized, spec, variable
from support.native import COMPILER

COUNTER = Path(__file__).with_name("line_counter.cc")
TABLES, REQUESTS = 26, 2000


def counting_op(folder):
    framework = Path(tf.sysconfig.get_lib(), "libtensorflow_framework.so.2")
    symbols = subprocess.check_output(["nm", "--dynamic", framework], text=True)
    locks = re.findall(r"_ZN4absl\w+5Mutex(?:4Lock|10ReaderLock)Ev", symbols)
    assert len(locks) == 2
    wrappers = "-DTENSORFLOWS_LOCKS=" + " ".join(f"LOCK({name})" for name in locks)
    flags = "-O2", "-fPIC", wrappers, "-o", folder / "counter.o"
    subprocess.run([*COMPILER, *flags, "-c", COUNTER], check=True)
    locks.append("pthread_mutex_lock")
    linked = shlex.join([str(folder / "counter.o"), *(f"-Wl,--wrap={name}" for name in locks)])
    compiler, library = shlex.join(COMPILER), folder / "counting.so"
    (script := folder / "compiler").write_text(f"""
        case " $* " in
            *" -c "*) {compiler} -fsanitize=thread -U__SANITIZE_THREAD__ "$@";;
            *" op.so "*) {compiler} {linked} "$@" && cp op.so {shlex.quote(str(library))};;
            *) {compiler} "$@";;
        esac
    """)
    settings = {"CXX": f"sh {shlex.quote(str(script))}", "PENGDNN_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-m", "pengdnn", "build-op", "-o", folder]
    subprocess.run(command, env=os.environ | settings, check=True)
    return library


def model(folder, is_trained):
    tables = [variable(100, 8, seed=seed) for seed in range(TABLES)]
    w = variable(8 * TABLES, 64)

    def score(ids):
        return tf.concat([tf.gather(t, ids[:, i]) for i, t in enumerate(tables)], 1) @ w

    def train(step):
        return [table.assign_add(step * table)[0] for table in tables]

    others = {"train": (train, {"step": spec()})} if is_trained else {}
    specs = {"ids": spec(None, TABLES, dtype=tf.int64)}
    return optimized(export(folder, score, specs, [*tables, w], **others)).path


def handovers_in_a_request(path):
    count = ctypes.CDLL(os.environ["PENGDNN_OP_LIBRARY"]).Handovers
    with Server(Path(path), 1) as server, ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        call = server.bind("serving_default", {"ids": np.zeros((4, TABLES), np.int64)})
        for _ in "warming up", "counting":
            before = count()
            for client in [a, b] * (REQUESTS // 2):
                client.submit(call).result()
        return (count() - before) / REQUESTS


def test_weights_that_no_signature_changes_cost_no_shared_write(tmp_path):
    paths = [model(tmp_path, is_trained) for is_trained in (False, True)]
    settings = {"PENGDNN_OP_LIBRARY": str(counting_op(tmp_path)), "PYTHONPATH": ":".join(sys.path)}
    counted = subprocess.check_output([sys.executable, __file__, *paths], env=os.environ | settings)
    fixed, trained = json.loads(counted)
    print(
        f"Lines handed over in a request: {fixed} with fixed weights, {trained} with trained ones"
    )
    assert fixed == 0 and trained >= TABLES


if __name__ == "__main__":
    print([handovers_in_a_request(path) for path in sys.argv[1:]])
