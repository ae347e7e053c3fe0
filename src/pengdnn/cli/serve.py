import shlex
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from pengdnn.bundle.sample import HTTP_BODY
from pengdnn.cli import output, reports
from pengdnn.targets import available_cpus
from pengdnn.triton import server
from pengdnn.triton.repository import Repository

_USUAL_METRICS_PORT = 8002


def serve(
    bundle: Annotated[
        Path, typer.Argument(metavar="BUNDLE", help="A bundle, or a folder of numbered ones.")
    ],
    http_port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    grpc_port: Annotated[int, typer.Option(min=1, max=65535)] = 8001,
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: 8002, or any that is free.")
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    threads: Annotated[
        int | None,
        typer.Option(min=1, max=4096, help="How many batches run at once. Default: the CPUs."),
    ] = None,
) -> None:
    """Serve a bundle over HTTP and gRPC on Triton, under its folder's name."""
    if not metrics_port and _USUAL_METRICS_PORT not in (http_port, grpc_port):
        metrics_port = server.free_port(host, _USUAL_METRICS_PORT)
    address = server.Address(host, http_port, grpc_port, metrics_port or server.free_port(host, 0))

    def announce(repository: Repository) -> None:
        obstacle, body = repository.manifest.not_batched_because, repository.bundle / HTTP_BODY
        url = f"http://{address.url(http_port)}/v2/models/{quote(repository.name)}/infer"
        output.say(f"Serving {repository.name!r}, version {repository.version}.")
        output.say(f"HTTP: {url}")
        output.say(f"gRPC: {address.url(grpc_port)}")
        output.say(f"Metrics: http://{address.url(address.metrics)}/metrics")
        reports.show_batching(obstacle)
        if body.is_file():
            output.say(f"Try: {shlex.join(['curl', '-d', f'@{body}', url])}")

    raise typer.Exit(
        bool(server.serve(bundle, address, threads or available_cpus(), announce, output.say))
    )
