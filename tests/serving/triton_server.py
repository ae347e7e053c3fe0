"""`pengdnn serve` on loopback, and a client that speaks KServe's HTTP with binary tensors."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

from pengdnn.bundle.kserve import TYPES
from pengdnn.triton.server import free_port

LOOPBACK = "127.0.0.1"
_LENGTH = "Inference-Header-Content-Length"


@dataclass
class Server:
    name: str
    ports: dict
    process: subprocess.Popen
    log: Path

    @property
    def pid(self):
        """Triton's own."""
        return int(Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text())

    def connect(self, service="http"):
        return HTTPConnection(LOOPBACK, self.ports[service], timeout=60)

    def get(self, path, service="http"):
        (connection := self.connect(service)).request("GET", path)
        return connection.getresponse().read().decode()

    def metric(self, name):
        lines = self.get("/metrics", "metrics").splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name + "{"))

    def infer(self, connection, message):
        """The status, the JSON, and the bytes of the outputs."""
        header, content = message
        url = f"/v2/models/{self.name}/infer"
        connection.request("POST", url, header + content, {_LENGTH: len(header)})
        response = connection.getresponse()
        body = response.read()
        cut = int(response.getheader(_LENGTH, len(body)))
        return response.status, json.loads(body[:cut]), body[cut:]

    def wait_to_say(self, text):
        wait_until(lambda: text in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def serving(bundle, *options):
    ports = {service: free_port(LOOPBACK, 0) for service in ("http", "grpc", "metrics")}
    flags = (f"--{service}-port={port}" for service, port in ports.items())
    command, log = [sys.executable, "-m", "pengdnn", "serve", bundle], Path(f"{bundle}.log")
    with (
        log.open("w") as file,
        subprocess.Popen([*command, *flags, *options], stdout=file, stderr=file) as process,
    ):
        try:
            (server := Server(bundle.name, ports, process, log)).wait_to_say("The server ")
            yield server
        finally:
            process.terminate()


def packed(array):
    if array.dtype != object:
        return array.tobytes()
    return b"".join(len(text).to_bytes(4, "little") + text for text in array.flat)


def message(request, **contents):
    """For a model that is batched. `contents` stand in for inputs' bytes."""
    contents = {name: contents.get(name) or packed(x) for name, x in request.items()}
    inputs = [
        {
            "name": name,
            "shape": x.shape if x.ndim > 1 else (len(x), 1),
            "datatype": TYPES["string" if x.dtype == np.object_ else x.dtype.name],
            "parameters": {"binary_data_size": len(contents[name])},
        }
        for name, x in request.items()
    ]
    header = {"inputs": inputs, "parameters": {"binary_data_output": True}}
    return json.dumps(header).encode(), b"".join(contents.values())
