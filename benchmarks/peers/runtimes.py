"""The peers that need no framework, each on one thread and at its best settings.

A peer is a function from a request to a call that serves it. Requests are bound beforehand, so
that no peer pays for Python's dictionaries.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pengdnn.requests.fitting import Request

Peer = Callable[[Request], Callable[[], list[np.ndarray]]]


def onnx_runtime(file: Path) -> Peer:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    model = onnxruntime.InferenceSession(file, options)
    outputs = sorted(output.name for output in model.get_outputs())
    names = {each.name.lower(): each.name for each in model.get_inputs()}

    def bind(request: Request):
        feeds = {names[key.lower()]: array for key, array in request.items()}
        return lambda: model._sess.run(outputs, feeds, None)

    return bind


def openvino(file: Path, precision: str = "f32") -> Peer:
    # Its tools then fall back on a stub that sends nothing.
    sys.modules["openvino_telemetry"] = None
    import openvino

    core = openvino.Core()
    settings = {
        "INFERENCE_NUM_THREADS": 1,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,
        "ENABLE_CPU_PINNING": False,
    }
    model = core.compile_model(core.read_model(file), "CPU", settings)
    outputs = sorted(model.outputs, key=lambda output: output.any_name)

    def bind(request: Request):
        call = model.create_infer_request()
        for key, array in request.items():
            call.set_tensor(key, openvino.Tensor(array))

        def serve():
            openvino._pyopenvino.InferRequest.infer(call, {}, True, False)
            return [call.get_tensor(output).data for output in outputs]

        return serve

    return bind
