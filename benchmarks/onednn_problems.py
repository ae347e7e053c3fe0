"""The classes of problem for `onednn_adapter`. `peers/onednn_primitives.cc` reads their names."""

from benchmarks.convolution import mobilenet_depthwise, resnet_50
from pengdnn.measure.shapes import BATCHES, RANKING_LAYERS

Sizes = tuple[int, ...]

_LAYERS = [(rows, k, n) for rows in BATCHES for k, n in RANKING_LAYERS]
_ONE_LAYER = [(rows, 512, 256) for rows in (1, 8, 256)]
_ROWS = [(1, 256), (32, 256), (1024, 16), (256, 1024)]
_IMAGES = [(1, 64, 56, 56), (1, 512, 28, 28), (1, 1024, 14, 14), (8, 2048, 7, 7)]
_RESNET = [(1, x.channels, x.outputs, x.side, x.taps, x.stride, 1) for x in resnet_50()]
_GROUPED = [(1, 128, 128, 28, 3, 1, 32), (1, 512, 512, 14, 3, 1, 2)]
_DEPTHWISE = [
    (1, x.channels, x.outputs, x.side, 3, x.stride, x.groups) for x in mobilenet_depthwise()
]
_SPREADING = [(1, 256, 128, 14, 4, 2, 1), (1, 128, 64, 28, 2, 2, 1), (1, 64, 32, 56, 3, 2, 1)]
_SEQUENCES = [(50, 1, 64), (50, 32, 64), (20, 256, 32), (20, 8, 256)]

PRODUCTS: dict[str, list[Sizes]] = {"matmul": _LAYERS, "inner product": _LAYERS}
OTHERS: dict[str, list[Sizes]] = {
    **dict.fromkeys(
        (
            *("matmul, plain", "matmul, transposed", "matmul, sum", "matmul, GELU"),
            *("matmul, run-time rows", "matmul, int8", "matmul, int8 with a zero point"),
            *("inner product, plain", "inner product, int8"),
        ),
        _ONE_LAYER,
    ),
    "convolution, any layout": _RESNET,
    "convolution, NHWC": _RESNET[::3],
    "convolution, NCHW": _RESNET[::3],
    "convolution, grouped, NHWC": _GROUPED,
    "convolution, depthwise, NHWC": _DEPTHWISE[::2],
    "convolution, int8, NHWC": _RESNET[::6],
    "deconvolution, any layout": _SPREADING,
    "deconvolution, NHWC": _SPREADING,
    **dict.fromkeys(
        (
            *("eltwise, ReLU", "eltwise, sigmoid", "eltwise, GELU", "eltwise, int8"),
            *("binary", "binary, per channel", "PReLU", "sum", "reorder", "reorder, to bytes"),
            *("softmax", "log-softmax", "layer norm", "batch norm"),
        ),
        _ROWS,
    ),
    "reduction": [*_ROWS, (32, 26, 16), (256, 50, 64)],
    "concat": [(1, 16, 26), (32, 16, 26), (256, 16, 26), (256, 512, 2)],
    **{
        f"{kind}, {layout}": sizes
        for kind, sizes in {
            "max pooling": [(1, 64, 112, 112), (8, 256, 28, 28)],
            "average pooling": [(1, 2048, 7, 7), (8, 2048, 7, 7)],
            **dict.fromkeys(("batch norm", "binary, per channel", "PReLU", "reorder"), _IMAGES),
            **dict.fromkeys(("reduction", "LRN", "shuffle"), _IMAGES),
            **dict.fromkeys(("resampling, nearest", "resampling, linear"), _IMAGES[:3]),
            "shuffle, three groups": [(1, 240, 28, 28)],
        }.items()
        for layout in ("NHWC", "NCHW")
    },
    "LSTM": _SEQUENCES,
    "GRU": _SEQUENCES,
}
