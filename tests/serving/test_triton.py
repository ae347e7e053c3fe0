"""Bundles behind the real Triton Inference Server."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from serving.triton_server import LOOPBACK, message, packed, serving, wait_until
from support import bundles
from support.arrays import floats
from support.bundles import bundled, request
from support.models import Loaded, export, spec

REQUESTS, SWAPS, CLIENTS, SLACK_MB = 1_000_000, 100, 12, 20


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """Two bundles with different weights, and their sources."""
    sources = [bundles.ranker(tmp_path_factory.mktemp("ranker"), seed) for seed in (0, 1)]
    return [(bundled(source, request(32)), Loaded(source)) for source in sources]


@pytest.fixture(scope="module")
def server(versions):
    with serving(versions[0][0], "--threads=1") as server:
        yield server


def assert_right(content, expected):
    """Outputs come in the order of their names."""
    scores, names = expected
    assert content[scores.nbytes :] == packed(names)
    assert abs(np.frombuffer(content[: scores.nbytes], np.float32) - scores[:, 0]).max() < 1e-5


def bad_messages():
    """Each with what its error must say."""
    good = request(3)
    return [
        (message(good | {"ids": np.array([0, 1, 40])}), r"'ids'.*\[2\] = 40 is not in"),
        (message(good | {"ids": np.array([-(2**63), 1, 4])}), r"'ids'.*\[0\] = -9"),
        (message(good, city=b"\xff\xff\xff\x7fabc"), "'city'"),
        (message(good, user=packed(request(4)["user"])), "'user'"),
        (message(good, x=b"short"), "'x'"),
        (message(good | {"x": floats(3, 4)}), "'x'"),
    ]


def test_the_curl_that_it_suggests(server, versions):
    server.wait_to_say("Try: ")
    command = shlex.split(server.log.read_text().partition("Try: ")[2].splitlines()[0])
    scores, names = json.loads(subprocess.check_output([*command, "--noproxy", "*"]))["outputs"]
    expected = versions[0][1](request(32))
    np.testing.assert_allclose(scores["data"], expected[0][:, 0], 1e-5)
    assert (names["shape"], names["data"]) == ([32, 1], [x.decode() for x in expected[1]])


def test_grpc_with_bytes_that_are_no_text(server, versions):
    import tritonclient.grpc as triton

    given, inputs = (
        request(5) | {"user": np.array([b"\xff\0", b"", b"a", b"b" * 999, b"\0"], object)},
        [],
    )
    for name, array in given.items():
        rows = array.reshape(5, -1)
        inputs.append(triton.InferInput(name, rows.shape, triton.np_to_triton_dtype(rows.dtype)))
        inputs[-1].set_data_from_numpy(rows)
    with triton.InferenceServerClient(f"{LOOPBACK}:{server.ports['grpc']}") as client:
        reply = client.infer(server.name, inputs)
        only = client.infer(server.name, inputs, outputs=[triton.InferRequestedOutput("y00")])
    assert_right(b"".join(packed(reply.as_numpy(y)) for y in ("y00", "y01")), versions[0][1](given))
    assert only.as_numpy("y01") is None


def test_it_listens_on_loopback_alone_and_holds_no_python(server):
    sockets = {str(link.readlink()) for link in Path(f"/proc/{server.pid}/fd").iterdir()}
    tables = (Path(f"/proc/net/{name}").read_text().splitlines()[1:] for name in ("tcp", "tcp6"))
    rows = (line.split() for table in tables for line in table)
    listening = [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
    assert len(listening) == 3 and all("0100007F:" in address for address in listening)
    assert "libpython" not in Path(f"/proc/{server.pid}/maps").read_text()


def test_requests_are_batched_and_a_bad_one_fails_alone(server, versions):
    def client(seed):
        connection, given = server.connect(), request(1 + 30 * seed, seed)
        good, expected = message(given), versions[0][1](given)
        for bad, complaint in bad_messages() * 20:
            assert_right(server.infer(connection, good)[2], expected)
            status, reply, _ = server.infer(connection, bad)
            assert status == 400 and re.search(complaint, reply["error"])

    large = message(request(60_000))  # It keeps the one instance busy while the others queue up.
    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        busy = pool.submit(lambda: [server.infer(server.connect(), large)[0] for _ in range(40)])
        list(pool.map(client, range(CLIENTS)))
    assert set(busy.result()) == {200}
    assert server.metric("nv_inference_exec_count") < server.metric("nv_inference_request_success")


def test_a_model_whose_rows_mix_is_not_batched(tmp_path):
    name, specs = 'an "odd" name\\\n}', {"x": spec(None), "k": spec()}
    root = tf.Module()
    root.f = tf.function(lambda x, k: {name: tf.nn.softmax(x * k), "sum": tf.reduce_sum(x)})
    tf.saved_model.save(root, tmp_path / "m", root.f.get_concrete_function(**specs))
    with serving(bundled(tmp_path / "m")) as server:
        assert "dynamic_batching" not in json.loads(server.get(f"/v2/models/{server.name}/config"))
        values = {"x": [0, np.log(3) / 2], "k": [2]}
        inputs = [
            {"name": k, "shape": [len(x)], "datatype": "FP32", "data": x} for k, x in values.items()
        ]
        _, reply, _ = server.infer(server.connect(), (json.dumps({"inputs": inputs}).encode(), b""))
    outputs = {each["name"]: each["data"] for each in reply["outputs"]}
    assert outputs == {name: pytest.approx([0.25, 0.75]), "sum": pytest.approx([np.log(3) / 2])}


def test_a_bad_version_is_skipped_and_a_link_can_move(versions, tmp_path):
    def point_at(folder):
        (tmp_path / "next").symlink_to(folder)
        (tmp_path / "next").replace(tmp_path / "ranker")

    def version():
        return server.infer(server.connect(), message(request(1)))[1]["model_version"]

    first, damaged = (shutil.copytree(versions[0][0], tmp_path / name) for name in "ab")
    (damaged / "weights.bin").write_bytes((first / "weights.bin").read_bytes()[::-1])
    point_at(first)
    with serving(tmp_path / "ranker") as server:
        point_at(damaged)
        shutil.rmtree(first)
        server.wait_to_say("weights.bin is damaged")
        point_at(bundled(export(tmp_path, lambda x: x * 2, {"x": spec(None)})))
        server.wait_to_say("has other inputs or outputs")
        assert version() == "1"
        point_at(versions[1][0])
        wait_until(lambda: version() == "2")
        assert_right(
            server.infer(server.connect(), message(request(4)))[2], versions[1][1](request(4))
        )
        triton = server.pid
        server.process.kill()
        wait_until(lambda: _has_ended(triton))


def _has_ended(pid):
    status = Path(f"/proc/{pid}/status")
    return not status.exists() or "zombie" in status.read_text()


def test_a_port_that_is_taken_or_a_folder_that_is_no_bundle(server, versions, tmp_path):
    for arguments, complaint in [
        ((versions[0][0], f"--http-port={server.ports['http']}"), "choose a --http-port"),
        ((tmp_path,), "is no bundle"),
    ]:
        command = [sys.executable, "-m", "pengdnn", "serve", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode == 1 and complaint in result.stderr


def test_a_million_requests_and_a_hundred_swaps(versions, tmp_path):
    requests = [
        request(rows, seed) for seed, rows in enumerate([1, 1, 2, 3, 5, 8, 13, 40, 300] * 11)
    ]
    expected = [[stock(each) for each in requests] for _, stock in versions]
    messages, bad = list(map(message, requests)), bad_messages()
    answered, is_swapping, base = Counter(), threading.Event(), tmp_path / "ranker"

    def publish(number):
        shutil.copytree(versions[number % 2][0], tmp_path / "staged").rename(tmp_path / "whole")
        (tmp_path / "whole").rename(base / str(number))
        shutil.rmtree(base / str(number - 1), ignore_errors=True)

    def client(seed):
        connection, turn = server.connect(), seed * 7
        while is_swapping.is_set() or answered.total() < REQUESTS:
            if (which := (turn := turn + 1) % 100) == len(messages):
                assert server.infer(connection, bad[turn // 100 % len(bad)][0])[0] == 400
                answered[seed, "bad"] += 1
                continue
            status, reply, content = server.infer(connection, messages[which])
            assert status == 200, reply
            assert_right(content, expected[int(reply["model_version"]) % 2][which])
            answered[seed, reply["model_version"]] += 1

    def resident_mb():
        pages = int(Path(f"/proc/{server.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") / 2**20

    base.mkdir()
    publish(1)
    is_swapping.set()
    with serving(base) as server, ThreadPoolExecutor(CLIENTS) as pool:
        clients, sizes = [pool.submit(client, seed) for seed in range(CLIENTS)], []
        try:
            for number in range(2, SWAPS + 2):
                publish(number)
                wait_until(lambda n=str(number): (0, n) in answered or clients[0].done())
                sizes.append(resident_mb())
        finally:
            is_swapping.clear()
        for each in clients:
            each.result()
        sizes.append(resident_mb())
    print(f"{answered.total():,} requests; resident MB: {sizes[9]:.0f}, then {sizes[-1]:.0f}")
    assert len({version for _, version in answered}) == SWAPS + 2
    assert max(sizes) - sizes[9] < SLACK_MB
