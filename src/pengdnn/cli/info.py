import os
import platform
import time
from contextlib import suppress
from importlib import metadata

import pengdnn
from pengdnn.cli import output
from pengdnn.jit import cache, llvm
from pengdnn.native import _runtime
from pengdnn.targets import TARGETS, cpu_name, host_target, runs_here
from pengdnn.threads import default_threads

# Up to this release, TensorFlow compares raw ticks of AArch64's counter with a limit in cycles.
_LAST_UNSCALED_TENSORFLOW = (2, 21)


def info() -> None:
    """Show the CPU, the chosen target, threads, the cycle counter, the cache and the bridges."""
    target, entries, tensorflow = host_target(), cache.entries(), _tensorflow_version()
    megabytes = sum(entry.stat().st_size for entry in entries) / 2**20
    others = ", ".join(name for name, each in TARGETS.items() if runs_here(each))
    scale = _runtime.cycles_per_tick()
    rows = [
        ("pengdnn", f"{pengdnn.__version__}, with LLVM {llvm.VERSION}"),
        ("CPU", f"{cpu_name()} ({platform.machine()}; {', '.join(_runtime.cpu_features())})"),
        ("Target", f"{target.name} (this CPU runs {others})"),
        ("Threads", f"{default_threads()}, of {os.cpu_count()} CPUs"),
        ("Counter", f"{_counter_hertz() / 1e6:,.0f} MHz, scale {scale:.3g} cycles per tick"),
        ("Cache", f"{cache.directory()} ({len(entries)} entries, {megabytes:.1f} MiB)"),
        ("TensorFlow", tensorflow or "not installed"),
    ]
    output.table(("", ""), rows)
    for note in counter_notes(platform.machine(), scale, _runtime.counter_hertz(), tensorflow):
        output.say(f"Note: {note}")


def counter_notes(machine: str, scale: float, hertz: int, tensorflow: str | None) -> list[str]:
    if machine != "aarch64" or hertz >= 1e9:
        return []
    notes = []
    if scale == 1:
        notes.append(
            "cpuinfo_max_freq cannot be read from sysfs, so work looks cheaper than it is "
            "and pengdnn shares less of it between threads."
        )
    if tensorflow and tuple(map(int, tensorflow.split(".")[:2])) <= _LAST_UNSCALED_TENSORFLOW:
        notes.append(
            f"TensorFlow {tensorflow}'s own executor does not scale this counter, so it may run "
            "expensive nodes that pengdnn leaves to it one after another."
        )
    return notes


def _counter_hertz() -> float:
    if published := _runtime.counter_hertz():
        return published
    start, ticks = time.perf_counter(), _runtime.counter_ticks()
    time.sleep(0.02)
    return (_runtime.counter_ticks() - ticks) / (time.perf_counter() - start)


def _tensorflow_version() -> str | None:
    for distribution in "tensorflow", "tensorflow-cpu":
        with suppress(metadata.PackageNotFoundError):
            return metadata.version(distribution)
    return None
