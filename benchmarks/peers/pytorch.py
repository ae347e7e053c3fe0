"""Eager mode and Inductor beside both of our entry points, on one thread."""

import copy

import torch
import torch._inductor.config

from benchmarks import report
from pengdnn.measure.timing import interleaved, looped
from pengdnn.native._runtime import completed_runs

RIVALS = "eager", "Inductor", "back end", "optimize"


def set_up() -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)


def first_call(name: str, module: torch.nn.Module, arguments: tuple) -> object:
    """Freezing is a global setting, which would also spare our back end some of Dynamo's guards."""
    with torch._inductor.config.patch(freezing=name.lower() == "inductor"):
        return module(*arguments)


def inductor(module: torch.nn.Module) -> torch.nn.Module:
    """At its best: with frozen weights, and compiled for each shape."""
    return torch.compile(copy.deepcopy(module), dynamic=False)


def header(what: str) -> None:
    ratios = (f"Inductor / {name}" for name in RIVALS[2:])
    report.header(what, *(f"{name}, µs" for name in RIVALS), *ratios)


def compare(title: str, modules: list[torch.nn.Module], arguments: tuple) -> dict[str, float]:
    """Seconds for a call of each of RIVALS, once all are seen to agree with eager mode."""
    rivals = dict(zip(RIVALS, modules, strict=True))
    expected = rivals["eager"](*arguments)
    for name, module in rivals.items():
        before = completed_runs()
        actual = first_call(name, module, arguments)
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)
        assert (completed_runs() > before) == (name in RIVALS[2:])
    seconds = interleaved({name: looped(m, *arguments) for name, m in rivals.items()}, turns=9)
    ratios = (f"{seconds['Inductor'] / seconds[name]:.2f}x" for name in RIVALS[2:])
    report.row(title, *map(report.micros, seconds.values()), *ratios)
    return seconds
