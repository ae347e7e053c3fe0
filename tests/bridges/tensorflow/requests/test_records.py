"""TensorFlow's own request files, and its signatures as `pengdnn.requests` sees them."""

import tracemalloc

import numpy as np
import pytest
import tensorflow as tf

from pengdnn import PengDNNError
from pengdnn.bridges.tensorflow.requests import read_requests
from pengdnn.bridges.tensorflow.requests.prediction_log import PredictionLog, predict_log
from pengdnn.requests.fitting import Input, is_float
from pengdnn.requests.size import MOST_BYTES
from support.models import v1


def signature(**inputs):
    infos = {
        key: {
            "name": f"{key}:0",
            "dtype": dtype.as_datatype_enum,
            "tensor_shape": tf.TensorShape(shape).as_proto(),
        }
        for key, (dtype, shape) in inputs.items()
    }
    return type(v1.MetaGraphDef().signature_def["any"])(inputs=infos)


RANKER = signature(id=(tf.int64, [None, 1]), word=(tf.string, [None]), x=(tf.float32, [None, 2]))
PARSER = signature(inputs=(tf.string, [None]))
ROW = {"id": [2**53 + 1], "word": ["é"], "x": [[0.5, 2]]}


@pytest.fixture
def read(tmp_path):
    """Returns all the rows, by input."""

    def read(name, content, wanted=RANKER):
        (tmp_path / name).write_bytes(content)
        requests = read_requests([tmp_path / name], {"serving_default": wanted})["serving_default"]
        for key, info in wanted.inputs.items():
            assert all(r[key].dtype == tf.as_dtype(info.dtype).as_numpy_dtype for r in requests)
        return {key: np.concatenate([r[key] for r in requests]).tolist() for key in wanted.inputs}

    return read


def as_records(*records):
    with tf.io.TFRecordWriter("ram://records") as writer:
        for record in records:
            writer.write(record)
    with tf.io.gfile.GFile("ram://records", "rb") as file:
        content = file.read()
    tf.io.gfile.remove("ram://records")
    return content


def test_warm_up_requests_are_read(read):
    rows = read("tf_serving_warmup_requests", as_records(*[predict_log("", ROW)] * 2))
    assert rows == {"id": [[2**53 + 1]] * 2, "word": ["é".encode()] * 2, "x": [[0.5, 2]] * 2}


def test_a_refusal_names_the_file_and_the_cause(read):
    with pytest.raises(PengDNNError, match=r"a\.log asks for the signature 'rank'"):
        read("a.log", as_records(predict_log("rank", {"id": [1]})))
    with pytest.raises(PengDNNError, match=r"record 1 of .*a\.log does not fit"):
        read("a.log", as_records(predict_log("", ROW | {"x": [[1.0]]})))
    with pytest.raises(PengDNNError, match="'x' is a variant, which a request file cannot hold"):
        read("a.log", as_records(predict_log("", ROW)), signature(x=(tf.variant, [])))


def test_logged_examples_follow_their_context(read):
    def example(key):
        return tf.train.Example(features={"feature": {key: {"int64_list": {"value": [1]}}}})

    user, item = (example(key).SerializeToString() for key in ("user", "item"))
    plain = {"input": {"example_list": {"examples": [item]}}}
    shared = {"input": {"example_list_with_context": {"examples": [item] * 2, "context": user}}}
    logs = [
        PredictionLog(classify_log={"request": plain | {"model_spec": {"name": "ranker"}}}),
        PredictionLog(regress_log={"request": shared}),
        PredictionLog(multi_inference_log={"request": plain | {"tasks": [{}]}}),
    ]
    found = read("logs", as_records(*(log.SerializeToString() for log in logs)), PARSER)["inputs"]
    keys = [sorted(tf.train.Example.FromString(each).features.feature) for each in found]
    assert keys == [["item"], ["item", "user"], ["item", "user"], ["item"]]


def test_sequence_examples_are_not_taken_for_logs(read):
    steps = {"hi": {"feature": [{"bytes_list": {"value": [b"a"]}}]}}
    record = tf.train.SequenceExample(feature_lists={"feature_list": steps}).SerializeToString()
    assert read("records", as_records(record), PARSER) == {"inputs": [record]}


def test_a_small_log_that_expands_past_the_limit_takes_no_memory(read):
    tensor = tf.make_tensor_proto(0.0, shape=(MOST_BYTES, 2)).SerializeToString()
    log = PredictionLog(predict_log={"request": {"inputs": [{"key": "x", "value": tensor}]}})
    tracemalloc.start()
    try:
        with pytest.raises(PengDNNError, match="over the limit"):
            read("a.log", as_records(log.SerializeToString()), signature(x=(tf.float32, [None, 2])))
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def test_numpy_types_keep_tensorflows_names_and_kinds():
    names = "bool uint8 int64 float16 bfloat16 float8_e4m3fn float8_e5m2 float64 complex64 qint8"
    for dtype in map(tf.as_dtype, [*names.split(), "string"]):
        described = Input(np.dtype(dtype.as_numpy_dtype), None)
        assert (described.type_name, is_float(described.dtype)) == (dtype.name, dtype.is_floating)
