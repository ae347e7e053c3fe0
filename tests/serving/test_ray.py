"""The Ray Serve example, on a Ray of the test's own that stays on loopback."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest

from support.bundles import bundled

LOOPBACK, REPLICAS, CPUS = "127.0.0.1", 2, 1


@pytest.fixture(params=["optimized", "bundle"])
def cluster(request, ranker, op_library, tmp_path, monkeypatch):
    # With no cluster description in its home, Ray asks cloud metadata servers where it is, even
    # when usage statistics are off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On Linux too: loopback only.
    monkeypatch.setenv("PENGDNN_OP_LIBRARY", str(op_library))
    monkeypatch.setenv("PENGDNN_VERBOSE", "1")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    import ray
    import ray_serve
    from ray import serve

    model = ranker.optimized
    if request.param == "bundle":
        model = bundled(ranker.source, out=tmp_path / "bundle")
    with socket.create_server((LOOPBACK, 0)) as unused:
        port = unused.getsockname()[1]
    context = ray.init(
        "local",
        num_cpus=REPLICAS * CPUS,
        include_dashboard=False,
        object_store_memory=100 << 20,
        _node_ip_address=LOOPBACK,
    )
    try:
        serve.start(http_options={"host": LOOPBACK, "port": port})
        serve.run(ray_serve.app({"model": str(model), "replicas": REPLICAS, "cpus": CPUS}))
        yield port, Path(context.address_info["session_dir"], "logs")
        serve.shutdown()
    finally:
        ray.shutdown()


def test_replicas_answer_on_their_own_threads(cluster, ranker):
    port, logs = cluster

    def post(request):
        connection = HTTPConnection(LOOPBACK, port, timeout=120)
        connection.request("POST", "/", json.dumps({"inputs": request}, default=np.ndarray.tolist))
        with closing(connection), connection.getresponse() as response:
            return response.status, json.load(response)

    counts = [1, 7, 64, 500] * 10
    with ThreadPoolExecutor(8) as clients:
        replies = clients.map(post, (ranker.request(i, count) for i, count in enumerate(counts)))
        for i, (count, (status, reply)) in enumerate(zip(counts, replies, strict=True)):
            assert status == 200
            ranker.assert_right(np.array(reply["outputs"]["y00"]), i, count)
    status, reply = post(ranker.request(0, 1) | {"ids": [[0, 1, 2, -9]]})
    assert status == 400 and "= -9 is not in" in reply["error"]

    texts = [file.read_text() for file in logs.glob("worker-*.err")]
    at_hand = [set(re.findall(r"with (\d+) threads at hand", text)) for text in texts]
    assert list(filter(None, at_hand)) == [{str(CPUS)}] * REPLICAS
