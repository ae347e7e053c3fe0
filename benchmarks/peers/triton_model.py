"""A model for Triton's Python backend: ONNX Runtime on one thread, on each batch joined.

Without a model.onnx beside it, it computes nothing, which shows what that backend itself costs.
"""

import json
import os
from pathlib import Path

import numpy as np
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self.outputs = [each["name"] for each in json.loads(arguments["model_config"])["output"]]
        self.session, file = None, Path(__file__).with_name("model.onnx")
        if file.exists():
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = options.inter_op_num_threads = 1
            self.session = onnxruntime.InferenceSession(file, options)
            self.names = {each.name.lower(): each.name for each in self.session.get_inputs()}

    def execute(self, requests: list) -> list:
        given = [{x.name(): x.as_numpy() for x in request.inputs()} for request in requests]
        ends = np.cumsum([len(next(iter(each.values()))) for each in given])
        if self.session:
            joined = {
                self.names[name.lower()]: np.concatenate([x[name] for x in given])
                if given[1:]
                else first
                for name, first in given[0].items()
            }
            results = self.session.run(self.outputs, joined)
        else:
            results = [np.zeros((ends[-1], 1), np.float32)] * len(self.outputs)
        parts = zip(*(np.split(result, ends[:-1]) for result in results), strict=True)
        return [
            triton.InferenceResponse([*map(triton.Tensor, self.outputs, part)]) for part in parts
        ]
