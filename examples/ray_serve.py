"""Serve an optimized model from Ray Serve replicas, each with as many threads as it has CPUs.

    pip install "ray[serve]"
    serve run --app-dir examples ray_serve:app model=$PWD/deepfm-fast replicas=4 cpus=2

It answers a POST of {"inputs": {NAME: [...]}} with {"outputs": {NAME: [...]}}. Every node needs
pengdnn and the model's folder, and either a compiler or PENGDNN_OP_LIBRARY.
"""

import asyncio

import numpy as np
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse


@serve.deployment
class Ranker:
    def __init__(self, model: str, cpus: int) -> None:
        import tensorflow as tf

        import pengdnn.tensorflow  # noqa: F401

        # Left alone, every replica on a machine would start a thread for each of its cores.
        config = tf.compat.v1.ConfigProto(
            intra_op_parallelism_threads=cpus, inter_op_parallelism_threads=cpus
        )
        self.session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        loaded = tf.compat.v1.saved_model.load(self.session, ["serve"], model)
        signature = loaded.signature_def["serving_default"]
        self.inputs = {
            key: (info.name, tf.as_dtype(info.dtype).as_numpy_dtype)
            for key, info in signature.inputs.items()
        }
        self.outputs = {key: info.name for key, info in signature.outputs.items()}
        self.bad_request = (
            tf.errors.InvalidArgumentError,
            KeyError,
            TypeError,
            ValueError,
            OverflowError,
        )
        self.free_cpus = asyncio.Semaphore(cpus)

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            given = (await request.json())["inputs"]
            feeds = {
                name: np.array(given[key], dtype) for key, (name, dtype) in self.inputs.items()
            }
            async with self.free_cpus:
                results = await asyncio.to_thread(self.session.run, self.outputs, feeds)
        except self.bad_request as error:
            return JSONResponse({"error": f"{type(error).__name__}: {error}"}, status_code=400)
        return JSONResponse({"outputs": {key: array.tolist() for key, array in results.items()}})


def app(arguments: dict[str, str]) -> serve.Application:
    cpus, replicas = int(arguments.get("cpus", 1)), int(arguments.get("replicas", 2))
    deployment = Ranker.options(num_replicas=replicas, ray_actor_options={"num_cpus": cpus})
    return deployment.bind(arguments["model"], cpus)
