"""A pretrained sentence encoder on padded text, against eager mode and Inductor.

It downloads the model from Hugging Face, about 90 MB.
"""

import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch
import transformers

import pengdnn.torch
from benchmarks import report
from benchmarks.peers import pytorch

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
QUERY = "which running shoes are best for wet mountain trails"
SENTENCES = (
    "A light trail shoe with deep lugs, which grips on mud and on wet rock.",
    "The upper drains quickly, and a plate under the forefoot stops sharp stones.",
    "Runners with wide feet should order half a size up.",
    "It ships within two days, and can be returned for a month.",
)


class Embedder(torch.nn.Module):
    """The mean of the tokens' states, of unit length, which is how the model was trained."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = transformers.AutoModel.from_pretrained(MODEL)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        states, weights = self.encoder(ids, mask).last_hidden_state, mask[..., None]
        return torch.nn.functional.normalize((states * weights).sum(1) / weights.sum(1))


def main() -> None:
    pytorch.set_up()
    transformers.logging.disable_progress_bar()
    tokenizer, module = transformers.AutoTokenizer.from_pretrained(MODEL), Embedder().eval()
    passages = [" ".join(SENTENCES[: 1 + i % len(SENTENCES)]) for i in range(16)]
    encoded = (tokenizer(texts, padding=True, return_tensors="pt") for texts in ([QUERY], passages))
    requests = [(batch["input_ids"], batch["attention_mask"]) for batch in encoded]

    modules = [module, pytorch.inductor(module), torch.compile(module, backend="pengdnn")]
    modules.append(pengdnn.torch.optimize(module, requests[-1], dynamic_axes=(0, 1)))
    pytorch.header("Texts x tokens")
    rows = [pytorch.compare("{} x {}".format(*r[0].shape), modules, r) for r in requests]
    print()
    for name in pytorch.RIVALS[2:]:
        report.verdict(f"{name} against eager, worst", min(r["eager"] / r[name] for r in rows), 1.0)


if __name__ == "__main__":
    main()
