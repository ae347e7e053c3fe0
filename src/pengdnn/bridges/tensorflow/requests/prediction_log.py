"""The parts of TensorFlow Serving's PredictionLog that hold requests.

TensorFlow does not ship Serving's messages, and their package would install a second TensorFlow.
Tensors and examples are declared as bytes, which is the same on the wire.
"""

from typing import Any

import tensorflow as tf
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from pengdnn.requests.fitting import Request

# Each field's number and type. A type in a list is repeated.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "PredictionLog": {
        "classify_log": (2, "ExamplesLog"),
        "regress_log": (3, "ExamplesLog"),
        "multi_inference_log": (4, "MultiInferenceLog"),
        "predict_log": (6, "PredictLog"),
    },
    "PredictLog": {"request": (1, "PredictRequest")},
    "PredictRequest": {"model_spec": (1, "ModelSpec"), "inputs": (2, ["NamedTensor"])},
    "NamedTensor": {"key": (1, "string"), "value": (2, "bytes")},
    "ModelSpec": {"name": (1, "string"), "signature_name": (3, "string")},
    "ExamplesLog": {"request": (1, "ExamplesRequest")},
    "ExamplesRequest": {"model_spec": (1, "ModelSpec"), "input": (2, "Input")},
    "MultiInferenceLog": {"request": (1, "MultiInferenceRequest")},
    "MultiInferenceRequest": {"tasks": (1, ["Task"]), "input": (2, "Input")},
    "Task": {"model_spec": (1, "ModelSpec")},
    "Input": {"example_list": (1, "Examples"), "example_list_with_context": (2, "Examples")},
    "Examples": {"examples": (1, ["bytes"]), "context": (2, "bytes")},
}


def _declared() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="prediction_log.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for key, (number, kind) in fields.items():
            label, of = ("REPEATED", kind[0]) if isinstance(kind, list) else ("OPTIONAL", kind)
            typed = {"type_name": f".{of}"} if of in _MESSAGES else {"type": f"TYPE_{of.upper()}"}
            message.field.add(name=key, number=number, label=f"LABEL_{label}", **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("PredictionLog"))


PredictionLog = _declared()


def predict_log(signature: str, request: Request) -> bytes:
    inputs = [
        {"key": key, "value": tf.make_tensor_proto(array).SerializeToString()}
        for key, array in request.items()
    ]
    asked = {"model_spec": {"signature_name": signature}, "inputs": inputs}
    return bytes(PredictionLog(predict_log={"request": asked}).SerializeToString())
