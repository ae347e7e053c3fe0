"""Jagged, sequence and retrieval models, against the faster of eager mode and Inductor."""

import sys

import torch

import pengdnn.torch
from benchmarks import report
from benchmarks.peers import pytorch
from benchmarks.workloads import torch_sequence_models
from pengdnn.measure.timing import interleaved, looped
from pengdnn.native._runtime import completed_runs

NAMES = "dlrm_dcnv2", "dlrm_keyed", "hstu", "sasrec", "gru4rec"
BATCHES, OTHER_SIZES = (1, 64), ((1, 1), (3, 1), (5, 77))


def main(names: list[str]) -> None:
    pytorch.set_up()
    torch._dynamo.config.allow_rnn = True
    report.header("Model", "Batch", "Eager, µs", "Inductor, µs", "Ours, µs", "Over the faster")
    ratios = []
    for name in names:
        torch.manual_seed(0)
        torch.compiler.reset()
        module, request = getattr(torch_sequence_models, name)()
        ours = pengdnn.torch.optimize(module, request(8), dynamic_axes=(0, 1))
        rivals = {"eager": module, "inductor": pytorch.inductor(module), "ours": ours}
        timed = {batch: request(batch) for batch in BATCHES}
        for arguments in *timed.values(), *(request(*sizes) for sizes in OTHER_SIZES):
            before = completed_runs()
            actual, expected = ours(*arguments), module(*arguments)
            if isinstance(expected, tuple):  # Scores within rounding of each other may swap ids.
                assert (actual[1] == expected[1]).float().mean() > 0.98
                actual, expected = actual[0], expected[0]
            torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
            assert completed_runs() == before + 1
        for batch, arguments in timed.items():
            pytorch.first_call("inductor", rivals["inductor"], arguments)
            seconds = interleaved({k: looped(m, *arguments) for k, m in rivals.items()}, turns=9)
            ratios.append(min(seconds["eager"], seconds["inductor"]) / seconds["ours"])
            report.row(name, batch, *map(report.micros, seconds.values()), f"{ratios[-1]:.2f}x")
    print()
    report.mean_verdict("Over the faster", ratios, 3)
    report.verdict("Over the faster, worst cell", min(ratios), 1.3)


if __name__ == "__main__":
    main(sys.argv[1:] or list(NAMES))
