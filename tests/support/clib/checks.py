"""Checks of the C library's results. They need no pytest, so that QEMU can run them as a script.

The operands are small integers and powers of two. Sums are then exact, and so is the rounding.
"""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

from support import functions
from support.arrays import EDGES, assert_close, floats
from support.clib import image_checks, oracle
from support.clib.binding import TYPES, Cell, Library, Tensor, Window, sizes
from support.clib.making import F32, PRODUCTS, S8, S32, U8, Maker, run_and_compare


def check_matmul(library, cases=300):
    for seed in range(cases):
        make = Maker(seed)
        m, n = make.pick(0, 1, 1, 2, 4, 5, 7, 13, 50), make.pick(1, 2, 4, 5, 16, 17, 33, 70, 130)
        k = make.pick(0, 1, 3, 8, 13, 64, 67)
        batch = make.pick((), (), (), (3,), (2, 1, 3))
        a_type, b_type = make.pick(*PRODUCTS)
        a = make.array((*(make.pick(size, size, 1) for size in batch), m, k), a_type)
        b = make.array((*(make.pick(size, 1) for size in batch[make.pick(0, 1) :]), k, n), b_type)
        shape = (*batch, m, n)
        out, post_ops, packed = make.output(shape), make.post_ops(shape), make.pick(0, 1)
        operation = library.create("matmul", a, b, packed, out=out, post_ops=post_ops)
        ideal = np.broadcast_to(a.astype(float) @ b.astype(float), shape)
        inputs = a, operation.pack(b, make.pick(*EDGES)) if packed else b
        run_and_compare(operation, inputs, out, ideal, post_ops)


def check_large_matmul_in_blocks_and_threads(library, cases=24):
    shapes = (1, 1100, 700), (3, 700, 900), (500, 40, 150), (20, 2100, 90), (3000, 300, 2)
    for seed in range(cases):
        make, (m, k, n) = Maker(seed), shapes[seed % len(shapes)]
        a_type, b_type = make.pick(*PRODUCTS)
        a, b = make.array((m, k), a_type, limit=4), make.array((k, n), b_type, limit=4)
        out, post_ops, packed = make.output((m, n)), make.post_ops((m, n)), make.pick(0, 1)
        threads = make.pick(2, 3, 7)
        operation = library.create(
            "matmul", a, b, packed, out=out, post_ops=post_ops, threads=threads
        )
        inputs = a, operation.pack(b) if packed else b
        run_and_compare(operation, inputs, out, a.astype(float) @ b.astype(float), post_ops)
        # With matrix instructions, some of these are too little work to share in a narrow type.
        assert (2 if a_type is F32 else 1) <= operation.shares <= threads


def check_bytes_do_not_saturate_or_round(library):
    for a_type, extreme in (U8, 255), (S8, -128):
        a, b = np.full((3, 2001), extreme, a_type), np.full((2001, 19), -127, S8)
        out = np.zeros((3, 19), S32)
        operation = library.create("matmul", a, b, 1, out=out)
        operation.run([a, operation.pack(b)], out)
        assert (out == extreme * -127 * 2001).all()


def check_functions_before_a_rounding_give_the_nearest_float(library):
    x = np.linspace(0.6, 4, 3000, dtype=F32)
    for name in "LOG", "EXP", "SIGMOID", "TANH", "GELU", "MISH":
        nearest = functions.UNARY[name.lower()](x.astype(float)).astype(F32)
        last_bit = [(name,), ("SUB", nearest), ("LINEAR", 2.0**30, 0.0)]
        for out, ending in (np.ones(3000, S32), []), (np.ones(3000, F32), [("ROUND",)]):
            operation = library.create("elementwise", x, out=out, post_ops=last_bit + ending)
            operation.run([x], out)
            assert not out.any(), name


def check_long_products_do_not_drift(library):
    for (rows, columns), packed in product([(1, 1), (2, 20), (20, 5)], (0, 1)):
        a, b = np.full((rows, 30_000), 0.1, F32), np.ones((30_000, columns), F32)
        out = np.zeros((rows, columns), F32)
        operation = library.create("matmul", a, b, packed, out=out)
        operation.run([a, operation.pack(b) if packed else b], out)
        assert_close(out, np.full(out.shape, 3000))


def check_packed_layout_is_as_documented(library):
    for a_type, b_type in PRODUCTS:
        b = Maker(0).array((2, 13, 37), b_type)
        operation = library.create(
            "matmul", np.zeros((5, 13), a_type), b, 1, out=np.zeros((2, 5, 37), F32)
        )
        p, g = operation.packing().panel_columns, operation.packing().depth_group
        padded = np.pad(b, [(0, 0), (0, -13 % g), (0, -37 % p)])
        blocks = padded.reshape(2, -1, g, padded.shape[2] // p, p).transpose(0, 3, 1, 4, 2)
        assert operation.pack(b).tobytes() == blocks.tobytes()
        operation.packer(threads=3).run([b], packed := np.ones(blocks.shape, b_type))
        assert packed.tobytes() == blocks.tobytes()


def check_a_row_is_the_same_in_any_batch(library):
    for k, n in (300, 70), (300, 1):
        a, b, results = floats(200, k), floats(k, n), []
        post_ops = [("ADD", floats(n)), ("SIGMOID",)]
        packed = library.create("matmul", a, b, 1, out=np.zeros((200, n), F32)).pack(b)
        for rows, threads in (1, 1), (7, 1), (200, 1), (200, 3):
            out = np.zeros((rows, n), F32)
            options = {"out": out, "post_ops": post_ops, "threads": threads}
            library.create("matmul", a[:rows], b, 1, **options).run([a, packed], out)
            results.append(out[0].tobytes())
        assert len(set(results)) == 1


def check_one_operation_from_eight_threads(library):
    make = Maker(0)
    b, shifts = make.array((90, 150)), make.array((150,))
    rows = [np.full((40, 90), i, F32) for i in range(8)]
    post_ops = [("ADD", shifts), ("SUM", 2.0)]
    operation = library.create(
        "matmul", rows[0], b, 0, out=np.zeros((40, 150), F32), post_ops=post_ops
    )

    def client(a):
        for _ in range(10):
            run_and_compare(operation, [a, b], np.ones((40, 150), F32), a @ b, post_ops)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(client, rows))


def check_convolution(library, cases=120):
    for seed in range(cases):
        make = Maker(seed)
        rank, groups, batch = make.pick(1, 2, 2, 3), make.pick(1, 1, 2, 3), make.pick(1, 2)
        channels, filters = make.pick(1, 3, 8, 19), groups * make.pick(1, 4, 17, 70)
        is_pointwise = make.pick(True, False, False, False)
        space, taps, strides, dilations, padding, after = (
            [make.pick(*choices) for _ in range(rank)]
            for choices in (
                (5, 6, 9) if rank == 3 else (5, 9, 20),
                (1,) if is_pointwise else (1, 2, 3),
                (1, 1, 2, 3),
                (1, 1, 2),
                *[(0,) if is_pointwise else (0, 1, 4)] * 2,
            )
        )
        axes = zip(space, taps, strides, dilations, padding, after, strict=True)
        result = [(n + p + q - (t - 1) * d - 1) // s + 1 for n, t, s, d, p, q in axes]
        a_type, b_type = make.pick(*PRODUCTS)
        last = [0, *range(2, rank + 2), 1]
        x = make.array((batch, groups * channels, *space), a_type, make.pick(last, last, None))
        weights = make.array((filters, channels, *taps), b_type)
        shape = (batch, filters, *result)
        out, post_ops = make.output(shape, order=make.pick(last, last, None)), make.post_ops(shape)
        post_ops = [("ADD", make.array((filters, *[1] * rank))), *post_ops][make.pick(0, 1) :]
        window = Window(groups, *map(sizes, (strides, dilations, padding)))
        operation = library.create(
            "convolution", x, weights, window, out=out, post_ops=post_ops, threads=make.pick(1, 3)
        )
        ideal = oracle.convolution(x, weights, groups, strides, dilations, padding, result)
        run_and_compare(operation, [x, operation.pack(weights)], out, ideal, post_ops)


def check_a_large_convolution_in_tiles_and_threads(library):
    window = Window(1, sizes([1, 1]), sizes([1, 1]), sizes([1, 1]))
    for seed, (channels, (a_type, b_type)) in enumerate(product((5, 120), PRODUCTS[:5:2] * 2)):
        make, last = Maker(seed), [0, 2, 3, 1]
        x = make.array((2, channels, 17, 23), a_type, last, limit=3)
        weights = make.array((70, channels, 3, 3), b_type, limit=3)
        out, post_ops = make.array((2, 70, 17, 23), order=last), [("SUM", 1.0)] * (seed % 2)
        operation = library.create(
            "convolution", x, weights, window, out=out, post_ops=post_ops, threads=3
        )
        ideal = oracle.convolution(x, weights, 1, [1, 1], [1, 1], [1, 1], [17, 23])
        run_and_compare(operation, [x, operation.pack(weights)], out, ideal, post_ops)


def check_large_elementwise_work_in_shares(library):
    for seed, shape in enumerate([(300_001,), (3, 90_001), (7, 301, 130), (9001, 3, 11)]):
        make = Maker(seed)
        x, out = make.output(shape), make.output(shape)
        post_ops = [("ADD", make.operand(shape)), ("SUM", 1.0), ("ABS",)]
        operation = library.create("elementwise", x, out=out, post_ops=post_ops, threads=3)
        run_and_compare(operation, [x], out, x.astype(float), post_ops)
        assert operation.shares > 1


def check_stacks_on_threads(library):
    for seed, (count, columns) in enumerate(product((2, 3, 50), (2, 90))):
        make = Maker(seed)
        a, b = make.array((count, 70, 200)), make.array((count, 200, columns))
        out, post_ops = make.output((count, 70, columns)), make.post_ops((count, 70, columns))
        operation = library.create("matmul", a, b, 0, out=out, post_ops=post_ops, threads=3)
        run_and_compare(operation, [a, b], out, a.astype(float) @ b, post_ops)


def check_every_function(library):
    assert {*library.functions} == {*oracle.UNARY, *oracle.BINARY, "SUM"}
    x = np.concatenate([4 * floats(100), [np.nan, 0, 0.5, 1.5, -30, 30, 80, np.nan]], dtype=F32)
    for name in library.functions:
        y, alpha = np.where(floats(108) > 0, x, floats(108).round()), [0.3] * (name == "ADD_SCALED")
        operands = [(y, *alpha), (floats(1), *alpha)] if name in oracle.BINARY else [(0.3, 0.6)]
        for rest in operands:
            out, post_ops = np.ones_like(x), [(name, *rest)]
            operation = library.create("elementwise", x, out=out, post_ops=post_ops)
            run_and_compare(operation, [x], out, x.astype(float), post_ops, 2e-6)


def check_relu_keeps_nan_when_fused(library):
    a, out = np.array([[np.nan], [-1], [np.inf], [-np.inf]] * 2, F32), np.zeros((8, 21), F32)
    for columns, post_ops in product((1, 21), ([], [("RELU",)])):
        b = np.ones((1, columns), F32)
        operation = library.create("matmul", a, b, 0, out=out[:, :columns], post_ops=post_ops)
        run_and_compare(operation, [a, b], out[:, :columns], a * b, post_ops)


def check_conversions(library):
    values = np.array([0, 0.5, 1.5, -2.5, 127.5, 255.5, -129, 257, 1e-3, 4099, 6e4, -3e9, 3e9])
    for source, goal in product(TYPES.values(), repeat=2):
        x, out = oracle.finished(values, [], np.zeros(1, source)), np.zeros(len(values), goal)
        run_and_compare(library.create("elementwise", x, out=out), [x], out, x.astype(float), [])


def _shape(make):
    return make.pick((37,), (1, 1), (50, 3), (3, 70), (4, 1, 9), (2, 5, 3, 11), (130, 150), (2, 0))


def check_elementwise(library, cases=100):
    for seed in range(cases):
        make = Maker(seed)
        shape = _shape(make)
        x, out, post_ops = make.output(shape), make.output(shape), make.post_ops(shape)
        x = make.pick(x, x, out)
        operation = library.create("elementwise", x, out=out, post_ops=post_ops, threads=3)
        run_and_compare(operation, [x], out, x.astype(float), post_ops)


def check_softmax_and_layer_norm(library, cases=100):
    for seed in range(cases):
        make = Maker(seed)
        shape = tuple(max(size, 1) for size in _shape(make))
        x, out, post_ops = make.output(shape), make.array(shape), make.post_ops(shape)
        x, axis = make.pick(x, x, out), make.pick(*range(len(shape)))
        options = {"out": out, "post_ops": post_ops, "threads": 3}
        operation = library.create("softmax", x, axis, **options)
        run_and_compare(operation, [x], out, oracle.softmax(x.astype(float), axis), post_ops, 1e-5)
        operation = library.create("layer_norm", x, ctypes.c_float(0.25), **options)
        ideal = oracle.layer_norm(x.astype(float), 0.25)
        run_and_compare(operation, [x], out, ideal, post_ops, 1e-5)
        operation = library.create("rms_norm", x, ctypes.c_float(0.25), **options)
        ideal = x / np.sqrt((x.astype(float) ** 2).mean(-1, keepdims=True) + 0.25)
        run_and_compare(operation, [x], out, ideal, post_ops, 1e-5)
        operation = library.create("log_softmax", x, axis, **options)
        ideal = np.log(oracle.softmax(x.astype(float), axis))
        run_and_compare(operation, [x], out, ideal, post_ops, 1e-5)


def check_batch_norm(library, cases=80):
    for seed in range(cases):
        make = Maker(seed)
        shape = _shape(make)
        axis = make.pick(*range(len(shape)))
        spread = (shape[axis], *[1] * (len(shape) - axis - 1))
        mean, variance = make.output(spread[:1]), make.pick(0, 3, 15) + np.zeros(spread[:1], F32)
        start = [(name, make.array(spread)) for name in ("MUL", "ADD")][make.pick(0, 0, 1, 2) :]
        x, out, post_ops = make.output(shape), make.output(shape), start + make.post_ops(shape)
        options = {"out": out, "post_ops": post_ops, "threads": 3}
        operation = library.create(
            "batch_norm", x, mean, variance, axis, ctypes.c_float(1), **options
        )
        ideal = (x.astype(float) - mean.astype(float).reshape(spread)) / np.sqrt(
            variance.reshape(spread) + 1
        )
        run_and_compare(operation, [x, mean, variance], out, ideal, post_ops)


def check_reduction(library, cases=200):
    for seed in range(cases):
        make = Maker(seed)
        shape = make.pick(
            tuple(max(size, 1) for size in _shape(make)), (3, 4, 2, 5, 17), (9, 300, 40)
        )
        axes = tuple(axis for axis in range(len(shape)) if make.pick(True, False))
        name = make.pick("SUM", "MEAN", "PRODUCT", "MAX", "MIN")
        x = make.output(shape, limit=1 if name == "PRODUCT" else 8)
        x[...] = np.where(x == 0, 1, x)
        reduce = np.prod if name == "PRODUCT" else getattr(np, name.lower())
        ideal = reduce(x.astype(float), axes, keepdims=True)
        out = make.array(ideal.shape) if name == "MEAN" else make.output(ideal.shape)
        post_ops, reducer = make.post_ops(ideal.shape), library.enums["reducer"][f"REDUCE_{name}"]
        operation = library.create("reduction", x, reducer, out=out, post_ops=post_ops, threads=3)
        run_and_compare(operation, [x], out, ideal, post_ops, 1e-6)


def check_recurrence(library, cases=80):
    for seed in range(cases):
        make = Maker(seed)
        kind, count = make.pick(("PLAIN", 1), ("LSTM", 4), ("GRU", 3), ("GRU_LINEAR_FIRST", 3))
        steps, rows, width = make.pick(1, 4), make.pick(1, 7, 70), make.pick(1, 5, 16, 37)
        shapes = (
            {"peepholes": (3, width), "projection": (width, make.pick(3, 20))} if count == 4 else {}
        )
        shapes |= {"attention": (steps, rows)} if count == 3 else {}
        shapes |= {"bias": (width,)} if "FIRST" in kind else {}
        more = {name: make.array(shape) for name, shape in shapes.items() if make.pick(True, False)}
        size = more["projection"].shape[1] if "projection" in more else width
        gates, weights = make.array((steps, rows, count, width)), make.array((count, size, width))
        first = make.array((rows, size + width * (count == 4)))
        for array in gates, weights, first, *more.values():
            array /= 8 + width
        activation, way = make.pick("LEAKY_RELU", "TANH", "SIGMOID"), make.pick(1, -1)
        tensors = {name: ctypes.pointer(library.tensor(array)) for name, array in more.items()}
        numbers = library.enums["cell_kind"][f"CELL_{kind}"], library.functions[activation]
        cell, out = Cell(*numbers, 0.25, way < 0, **tensors), make.array((steps, *first.shape))
        operation = library.create("recurrence", gates, first, weights, cell, out=out, threads=3)
        inputs = [gates, first, operation.pack(weights), *more.values()]
        more |= {"attention": more["attention"][::way]} if "attention" in more else {}
        ideal = oracle.recurrence(kind, gates[::way], first, weights, activation, more)[::way]
        run_and_compare(operation, inputs, out, ideal, [], 1e-5)


def check_concat(library, cases=60):
    for seed in range(cases):
        make = Maker(seed)
        shape = list(_shape(make))
        axis, dtype, parts = make.pick(*range(len(shape))), make.pick(*TYPES.values()), []
        for _ in range(make.pick(1, 2, 20)):
            shape[axis] = make.pick(0, 1, 3, 16, 40)
            parts.append(make.array(shape, make.pick(dtype, dtype, F32)))
        ideal = np.concatenate([part.astype(float) for part in parts], axis)
        out = make.array(ideal.shape, dtype)
        described = (Tensor * len(parts))(*map(library.tensor, parts))
        operation = library.create("concat", described, len(parts), axis, out=out, threads=3)
        run_and_compare(operation, parts, out, ideal, [])


CHECKS = {
    name[6:]: check
    for name, check in (globals() | vars(image_checks)).items()
    if name.startswith("check_")
}

if __name__ == "__main__":
    loaded = Library(sys.argv[1])
    for each in CHECKS.values():
        each(loaded)
    print(loaded.c.pengdnn_target().decode())
