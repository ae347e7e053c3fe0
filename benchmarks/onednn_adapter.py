"""oneDNN with the adapter against conda-forge's stock oneDNN, both through oneDNN's API."""

from benchmarks.peers import onednn  # isort: skip

import ctypes
import os
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks import report
from pengdnn.measure.shapes import RANKING_LAYERS
from pengdnn.measure.timing import interleaved

TARGETS = {1: 1.3, 256: 0.95}
# A kind's words and its sizes are read by peers/onednn_primitives.cc.
OTHERS = [
    *(
        (kind, (rows, 512, 256))
        for kind in (
            *("matmul, plain", "matmul, transposed", "matmul, sum", "matmul, gelu", "matmul, int8"),
            *("inner product", "inner product, plain", "inner product, int8"),
        )
        for rows in (1, 8, 256)
    ),
    *(
        ("convolution", sizes)
        for sizes in (
            *((3, 64, 112, 7, 2, 1), (16, 16, 56, 3, 1, 1), (32, 32, 28, 3, 1, 1)),
            *((64, 64, 56, 3, 1, 1), (256, 256, 14, 3, 1, 1), (256, 64, 56, 1, 1, 1)),
            *((256, 512, 28, 1, 2, 1), (128, 128, 28, 3, 1, 32), (64, 64, 28, 3, 1, 64)),
        )
    ),
    *(
        (kind, sizes)
        for kind in ("eltwise, relu", "eltwise, sigmoid", "eltwise, gelu", "softmax", "layer norm")
        for sizes in ((1, 256), (1024, 16), (256, 1024))
    ),
    *(("softmax", sizes) for sizes in ((2, 256), (1, 1000))),
    *(("concat", sizes) for sizes in ((1, 16, 26), (256, 16, 26), (256, 512, 2))),
]


def load(**place: object) -> ctypes.CDLL:
    library = onednn.build("onednn_primitives.cc", **place)
    library.create.restype, library.name.restype = ctypes.c_void_p, ctypes.c_char_p
    return library


class Case:
    def __init__(self, library: ctypes.CDLL, kind: str, sizes: tuple[int, ...]) -> None:
        numbers = (ctypes.c_long * len(sizes))(*sizes)
        self.library, self.handle = library, ctypes.c_void_p(library.create(kind.encode(), numbers))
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
    seconds = interleaved({"ours": ours, "stock": stock})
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
    columns = "adapter, µs", "stock, µs", "speed-up", "stock's choice"

    ratios = defaultdict(list)
    report.header("Matmul, bias, ReLU", "batch", *columns)
    for rows in TARGETS:
        for k, n in RANKING_LAYERS:
            cases = [Case(library, "matmul", (rows, k, n)) for library in (adapted, stock)]
            assert cases[0].name.startswith("pengdnn:"), cases[0].name
            ratios[rows].append(compare(*cases, f"{k}x{n}", rows))
    print()
    for rows, target in TARGETS.items():
        report.mean_verdict(f"Batch {rows}", ratios[rows], target)

    report.header("Problem", "sizes", *columns)
    for kind, sizes in OTHERS:
        ours = Case(adapted, kind, sizes)
        if ours.name.startswith("pengdnn:"):
            compare(ours, Case(stock, kind, sizes), kind, sizes)
        else:
            report.row(kind, sizes, "declined", "", "", "")


if __name__ == "__main__":
    main()
