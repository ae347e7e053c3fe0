import os
import platform
from pathlib import Path
from typing import Annotated

import typer

import pengdnn
from pengdnn.cli import output
from pengdnn.jit import llvm
from pengdnn.native import _runtime
from pengdnn.targets import TARGETS, available_cpus, cpu_name, host, target_named
from pengdnn.tune import tuner
from pengdnn.tune.search import spelled

_WORTH_CHANGING = 1.03


def tune(
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="RECORD", help="Default: where this machine's compiles find it."
        ),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A target or record to start from. Default: this CPU's."),
    ] = None,
) -> None:
    """Measure this machine, and write the numbers that make pengdnn fastest on it."""
    output.check_writable(out)
    if name := target or os.environ.get("PENGDNN_TARGET"):
        start = host.runnable(target_named(name), "the target")
        base = name if name in TARGETS else host.record_at(name).target
    else:
        start = host.best_built_in()
        base = start.name
    with output.progress() as progress:
        outcome = tuner.tune(base, start, progress)
    _report(outcome)

    path = out or host.own_record_file()
    output.replace_file(path, outcome.record.as_bytes())
    use = "Pass it as --target or PENGDNN_TARGET" if out else "Later compiles on this CPU use it"
    output.say(f"Wrote {path}. {use}.")


def _report(outcome: tuner.Outcome) -> None:
    """It names no host, user or file, so that it can be sent on as it is."""
    record, features = outcome.record, ", ".join(_runtime.cpu_features())
    machine = [
        ("pengdnn", f"{pengdnn.__version__}, with LLVM {llvm.VERSION}"),
        ("CPU", f"{cpu_name()} (model {record.cpu_model:#x}; {features})"),
        ("System", f"Linux {platform.release()}, {available_cpus()} CPUs"),
        ("Target", f"{record.target}, at an FMA peak of {outcome.peak_gflops:.1f} GFLOP/s"),
    ]
    output.table(("", ""), machine)
    output.say()
    output.table(
        ("Setting", "Before", "After", "Speed of what was tried"),
        [
            (
                finding.setting,
                spelled(finding.before),
                spelled(finding.after),
                "; ".join(f"{tried}: {speed:.2f}" for tried, speed in finding.evidence.items()),
            )
            for finding in outcome.findings
        ],
    )
    if "fork_cycles" not in record.tuning:
        output.say("Threads were not measured: that takes two CPUs, and a counter with a scale.")
    output.say()
    output.table(("Problem", "Speed-up"), [(p, f"{x:.2f}x") for p, x in outcome.gains.items()])
    for name, speed in outcome.other_targets.items():
        output.say(f"Untuned, {name} runs the dense layers at {speed:.2f}x this speed.")
        if speed >= _WORTH_CHANGING:
            output.say(
                f"`pengdnn tune --target {name}` adopts it, and may change scores' last bits."
            )
    output.say()
