"""Checks of the C library's operations on images, but for dense convolution."""

from ctypes import c_float, c_int64

from support import windows
from support.clib import oracle
from support.clib.binding import Window, sizes
from support.clib.making import PRODUCTS, Maker, run_and_compare


def _layout(make, rank):
    channels_last = [0, *range(2, rank + 2), 1]
    return make.pick(channels_last, channels_last, None)


def _per_axis(make, rank, *choices):
    return [[make.pick(*each) for _ in range(rank)] for each in choices]


def check_deconvolution(library, cases=120):
    for seed in range(cases):
        make = Maker(seed)
        rank, groups = make.pick(1, 2, 2, 3), make.pick(1, 1, 2)
        channels, filters = (
            make.pick(1, 3, 19, 300 if rank < 3 else 8),
            groups * make.pick(1, 17, 70),
        )
        choices = (1, 3, 6), (1, 2, 3, 4), (1, 2, 3, 4), (1, 1, 2, 3), (0, 1, 3), (-2, 0, 2)
        space, taps, strides, dilations, padding, extra = _per_axis(make, rank, *choices)
        axes = zip(space, taps, strides, dilations, padding, extra, strict=True)
        result = [max((n - 1) * s + (t - 1) * d + 1 - p + e, 1) for n, t, s, d, p, e in axes]
        x = make.array((2, groups * channels, *space), order=_layout(make, rank), limit=3)
        weights, shape = make.array((filters, channels, *taps), limit=3), (2, filters, *result)
        out, post_ops = make.output(shape, order=_layout(make, rank)), make.post_ops(shape)
        post_ops = [("ADD", make.array((filters, *[1] * rank))), *post_ops][make.pick(0, 1) :]
        window = Window(groups, *map(sizes, (strides, dilations, padding)))
        options = {"out": out, "post_ops": post_ops, "threads": make.pick(1, 3)}
        operation = library.create("deconvolution", x, weights, window, **options)
        ideal = oracle.deconvolution(x, weights, groups, strides, dilations, padding, result)
        run_and_compare(operation, [x, operation.pack(weights)], out, ideal, post_ops)


def check_depthwise_convolution(library, cases=60):
    for seed in range(cases):
        make = Maker(seed)
        rank, channels, (a_type, b_type) = (
            make.pick(1, 2, 2, 3),
            make.pick(2, 19, 70),
            make.pick(*PRODUCTS),
        )
        choices = (5, 14), (3, 3, 3, 2), (1, 2, 3), (1, 1, 1, 2), (0, 1)
        space, taps, strides, dilations, padding = _per_axis(make, rank, *choices)
        axes = zip(space, taps, strides, dilations, padding, strict=True)
        result = [(n + 2 * p - (t - 1) * d - 1) // s + 1 for n, t, s, d, p in axes]
        x = make.array((2, channels, *space), a_type, _layout(make, rank))
        weights, shape = make.array((channels, 1, *taps), b_type), (2, channels, *result)
        out, post_ops = make.output(shape, order=_layout(make, rank)), make.post_ops(shape)
        post_ops = [("ADD", make.array((channels, *[1] * rank))), *post_ops][make.pick(0, 1) :]
        window = Window(channels, *map(sizes, (strides, dilations, padding)))
        options = {"out": out, "post_ops": post_ops, "threads": 3}
        operation = library.create("convolution", x, weights, window, **options)
        ideal = oracle.convolution(x, weights, channels, strides, dilations, padding, result)
        run_and_compare(operation, [x, operation.pack(weights)], out, ideal, post_ops)


def check_pool(library, cases=100):
    for seed in range(cases):
        make = Maker(seed)
        rank, kind = make.pick(1, 2, 2, 3), make.pick("max", "average", "average_with_padding")
        space, taps, strides, dilations = _per_axis(
            make, rank, (5, 9), (1, 2, 3), (1, 2, 3), (1, 1, 2)
        )
        taps = make.pick(taps, [2] * rank, [3] * rank)
        padding = [(make.pick(0, count // 2), make.pick(0, count // 2)) for count in taps]
        x = make.output((2, make.pick(1, 7, 70), *space), order=_layout(make, rank))
        geometry = windows.Geometry(taps, strides, dilations, padding)
        ideal = windows.first(windows.pooled(kind, windows.last(x), geometry))
        out, post_ops = (
            make.array(ideal.shape, order=_layout(make, rank)),
            make.post_ops(ideal.shape),
        )
        window = Window(0, *map(sizes, (strides, dilations, [before for before, _ in padding])))
        arguments = x, library.enums["pooling"][f"POOL_{kind.upper()}"], sizes(taps), window
        operation = library.create("pool", *arguments, out=out, post_ops=post_ops, threads=3)
        run_and_compare(operation, [x], out, ideal, post_ops, 1e-6)


def check_resampling(library, cases=80):
    for seed in range(cases):
        make = Maker(seed)
        rank, is_linear = make.pick(1, 2, 3), make.pick(0, 1)
        old, new = _per_axis(make, rank, (1, 2, 6, 14), (1, 3, 7, 12))
        x = make.output((2, make.pick(1, 7, 70), *old), order=_layout(make, rank))
        ideal = windows.first(windows.resampled(windows.last(x), new, is_linear))
        out, post_ops = (
            make.array(ideal.shape, order=_layout(make, rank)),
            make.post_ops(ideal.shape),
        )
        operation = library.create(
            "resampling", x, is_linear, out=out, post_ops=post_ops, threads=3
        )
        run_and_compare(operation, [x], out, ideal, post_ops, 1e-4)  # Positions are f32.


def check_lrn_and_shuffle(library, cases=100):
    for seed in range(cases):
        make = Maker(seed)
        shape = make.pick((12,), (1, 1), (50, 36), (2, 24, 9), (3, 8, 4, 72), (0, 4))
        axis, radius, beta = (
            make.pick(*range(len(shape))),
            make.pick(0, 2, 99),
            make.pick(0.75, 0.3),
        )
        x, out, post_ops = make.output(shape), make.array(shape), make.post_ops(shape)
        options = {"out": out, "post_ops": post_ops, "threads": 3}
        numbers = map(c_float, (0.25, beta, 2))
        operation = library.create("lrn", x, axis, c_int64(radius), *numbers, **options)
        ideal = windows.response_normalised(x.astype(float), axis, radius, radius, 0.25, beta, 2)
        run_and_compare(operation, [x], out, ideal, post_ops, 1e-5)

        groups = make.pick(*(n for n in (1, 2, 3, 4, 6, 18) if shape[axis] % n == 0))
        post_ops = options["post_ops"] = make.pick([], post_ops)
        operation = library.create("shuffle", x, axis, c_int64(groups), **options)
        run_and_compare(
            operation, [x], out, windows.shuffled(x, axis, groups).astype(float), post_ops
        )
