"""A published cross-encoder on padded text, against Inductor, ONNX Runtime and OpenVINO in f32.

It downloads the model from Hugging Face, about 90 MB.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch

import pengdnn.torch
from benchmarks import report
from benchmarks.peers import pytorch, runtimes
from benchmarks.torch_encoder import QUERY, SENTENCES, transformers
from pengdnn.measure.timing import interleaved, looped

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
INPUTS = "input_ids", "attention_mask", "token_type_ids"
BATCHES = 1, 16, 64


class Scorer(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL)

    def forward(self, input_ids, attention_mask, token_type_ids):
        return self.model(input_ids, attention_mask, token_type_ids).logits


def _passage(number: int) -> str:
    """Of two to four sentences, in any order."""
    rng = np.random.default_rng(number)
    return " ".join(rng.permutation(SENTENCES)[: rng.integers(2, len(SENTENCES) + 1)])


def _runtimes(module: torch.nn.Module, example: tuple) -> list[runtimes.Peer]:
    axes = {name: {0: "batch", 1: "length"} for name in INPUTS}
    with tempfile.TemporaryDirectory() as folder:
        file, names = Path(folder) / "model.onnx", {"input_names": [*INPUTS], "output_names": ["y"]}
        torch.onnx.export(module, example, file, dynamic_axes=axes, dynamo=False, **names)
        return [runtimes.onnx_runtime(file), runtimes.openvino(file)]


def main() -> None:
    pytorch.set_up()
    transformers.logging.disable_progress_bar()
    tokenizer, module = transformers.AutoTokenizer.from_pretrained(MODEL), Scorer().eval()
    requests = []
    for batch in BATCHES:
        pairs = [QUERY] * batch, list(map(_passage, range(batch)))
        encoded = tokenizer(*pairs, padding=True, return_tensors="pt")
        requests.append(tuple(encoded[name] for name in INPUTS))
    ours = pengdnn.torch.optimize(module, requests[1], dynamic_axes=(0, 1))
    inductor, peers = pytorch.inductor(module), _runtimes(module, requests[1])

    names = "Ours", "Inductor", "ONNX Runtime", "OpenVINO"
    report.header("Pairs x tokens", "Padding", *(f"{n}, µs" for n in names), "Over the fastest")
    ratios = []
    for request in requests:
        feeds = {name: x.numpy() for name, x in zip(INPUTS, request, strict=True)}
        expected = pytorch.first_call("inductor", inductor, request).numpy()
        calls = [lambda r=request: [ours(*r)], lambda r=request: [inductor(*r)]]
        calls += (peer(feeds) for peer in peers)
        for call in calls:
            np.testing.assert_allclose(call()[0], expected, rtol=1e-4, atol=1e-4)
        ranked = expected[np.argsort(calls[0]()[0].numpy()[:, 0]), 0]
        assert (np.diff(ranked) > -1e-5).all(), "the ranking differs"
        seconds = list(interleaved(dict(enumerate(map(looped, calls))), turns=5).values())
        ratios.append(min(seconds[1:]) / seconds[0])
        about = "{} x {}".format(*request[0].shape), f"{1 - request[1].float().mean():.0%}"
        report.row(*about, *map(report.micros, seconds), f"{ratios[-1]:.2f}x")
    print()
    report.mean_verdict("Over the fastest", ratios, 1.5)


if __name__ == "__main__":
    main()
