"""oneDNN with the adapter against conda-forge's stock oneDNN, both through oneDNN's API."""

from benchmarks.peers import onednn  # isort: skip

import ctypes
import os
import sys
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks import report
from benchmarks.onednn_problems import OTHERS, PRODUCTS
from pengdnn.measure.timing import interleaved

PRODUCTS_TARGET, LEAST = 1.3, 1.0
TURNS = 7


def load(**place: object) -> ctypes.CDLL:
    library = onednn.build("onednn_primitives.cc", **place)
    library.create.restype, library.name.restype = ctypes.c_void_p, ctypes.c_char_p
    return library


class Case:
    def __init__(self, library: ctypes.CDLL, kind: str, sizes: tuple[int, ...]) -> None:
        numbers = (ctypes.c_long * len(sizes))(*sizes)
        self.library, self.handle = (
            library,
            ctypes.c_void_p(library.create(kind.encode(), numbers, ctypes.c_long(len(sizes)))),
        )
        self.name = library.name(self.handle).decode()

    def __del__(self) -> None:
        self.library.destroy(self.handle)

    def __call__(self, times: int) -> None:
        self.library.run(self.handle, ctypes.c_long(times))

    def result(self) -> np.ndarray:
        self(1)
        out = np.empty(self.library.result(self.handle, None), np.float32)
        self.library.result(self.handle, ctypes.c_void_p(out.ctypes.data))
        return out


def compare(ours: Case, stock: Case, *labels: object) -> float:
    np.testing.assert_allclose(ours.result(), stock.result(), rtol=1e-4, atol=1e-4)
    seconds = interleaved({"ours": ours, "stock": stock}, TURNS)
    ratio = seconds["stock"] / seconds["ours"]
    report.row(*labels, *map(report.micros, seconds.values()), f"{ratio:.2f}x", stock.name)
    return ratio


def main() -> None:
    cache = Path(os.environ["ONEDNN_CACHE"])
    stock = load()
    adapted = load(
        includes=[cache / "source/include", cache / "build/include"],
        library=cache / "build/src/libdnnl_pengdnn.so",
    )
    classes = {k: v for k, v in (PRODUCTS | OTHERS).items() if all(w in k for w in sys.argv[1:])}

    ratios: dict[str, list[float]] = {kind: [] for kind in classes}
    report.header("Problem", "sizes", "adapter, µs", "stock, µs", "speed-up", "stock's choice")
    for kind, problems in classes.items():
        for sizes in problems:
            if (ours := Case(adapted, kind, sizes)).name.startswith("pengdnn:"):
                ratios[kind].append(compare(ours, Case(stock, kind, sizes), kind, sizes))

    report.header("Class", "taken", "geometric mean", "worst")
    for kind, own in ratios.items():
        figures = [f"{each(own):.2f}x" if own else "" for each in (geometric_mean, min)]
        report.row(kind, f"{len(own)} of {len(classes[kind])}", *figures)
    print()
    for kind in PRODUCTS.keys() & ratios:
        report.mean_verdict(kind, ratios[kind], PRODUCTS_TARGET)
    mean, kind = min((geometric_mean(own), kind) for kind, own in ratios.items() if own)
    report.verdict(f"The slowest class, {kind}", mean, LEAST)


if __name__ == "__main__":
    main()
