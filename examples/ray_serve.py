"""Serve a bundle or an optimized model from Ray Serve replicas, each with a thread for each CPU.

    pip install "ray[serve]"
    serve run --app-dir examples ray_serve:app model=$PWD/deepfm-bundle replicas=4 cpus=2

It answers a POST of {"inputs": {NAME: [...]}} with {"outputs": {NAME: [...]}}. Every node needs
pengdnn and the model's folder. For an optimized model it also needs TensorFlow, and either a
compiler or PENGDNN_OP_LIBRARY.
"""

import asyncio
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

import pengdnn

Scorer = Callable[[dict], dict[str, np.ndarray]]


def from_bundle(folder: str, cpus: int) -> Scorer:
    pengdnn.set_num_threads(cpus)
    return pengdnn.load(folder)


def from_saved_model(folder: str, cpus: int) -> Scorer:
    import tensorflow as tf

    import pengdnn.tensorflow  # noqa: F401

    # Left alone, every replica on a machine would start a thread for each of its cores.
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=cpus, inter_op_parallelism_threads=cpus
    )
    session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
    loaded = tf.compat.v1.saved_model.load(session, ["serve"], folder)
    signature = loaded.signature_def["serving_default"]
    fetches = {key: info.name for key, info in signature.outputs.items()}

    def score(given: dict) -> dict[str, np.ndarray]:
        feeds = {info.name: given[key] for key, info in signature.inputs.items()}
        try:
            return session.run(fetches, feeds)
        except tf.errors.InvalidArgumentError as error:
            raise ValueError(error.message) from error

    return score


@serve.deployment
class Ranker:
    def __init__(self, model: str, cpus: int) -> None:
        is_bundle = Path(model, "manifest.json").exists()
        self.score = (from_bundle if is_bundle else from_saved_model)(model, cpus)
        self.free_cpus = asyncio.Semaphore(cpus)

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            given = (await request.json())["inputs"]
            async with self.free_cpus:
                results = await asyncio.to_thread(self.score, given)
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            return JSONResponse({"error": f"{type(error).__name__}: {error}"}, status_code=400)
        return JSONResponse({"outputs": {key: as_json(array) for key, array in results.items()}})


def as_json(array: np.ndarray) -> object:
    is_text = array.dtype == object
    return (np.vectorize(bytes.decode, [object])(array) if is_text else array).tolist()


def app(arguments: dict[str, str]) -> serve.Application:
    cpus, replicas = int(arguments.get("cpus", 1)), int(arguments.get("replicas", 2))
    deployment = Ranker.options(num_replicas=replicas, ray_actor_options={"num_cpus": cpus})
    return deployment.bind(arguments["model"], cpus)
