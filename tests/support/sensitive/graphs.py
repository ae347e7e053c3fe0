"""Grows the graphs. A host has a method for each operation that `Graph` names."""

import random

import numpy as np

from support.sensitive.requests import DIVISORS, TABLE_ROWS, WEIGHTS, WIDTH

NUMBERS = (*DIVISORS, 1, 1, 1, 2, 0.5, 0.1, 0.3, 1.7, -1, -3, 0.6931472, 1e-3, 1e7)
FUNCTIONS = (
    *("abs", "neg", "relu", "square", "sqrt", "sqrt", "log", "log"),
    *("exp", "sigmoid", "tanh", "softplus", "elu"),
)
ARITHMETIC = ("add", "sub", "mul", "mul", "div", "div", "maximum", "minimum")
COMPARISONS = ("less", "greater_equal", "equal", "greater")
LARGEST_WHOLE = 50


class Graph:
    def __init__(self, seed, host, a, b, n):
        """`steps` must equal the oracle's. Each of `scores` has a function that gives its slack."""
        self.rng, self.host = random.Random(seed), host
        self.inputs, self.whole = {"a": a, "b": b}, [n]
        self.values = [a, a, b, n]
        self.steps, self.scores = [], []
        host.before_a_step(True)
        for _ in range(self.rng.randint(1, 2)):
            self.steps.append(self.step(self.chain(self.source())))
        host.before_a_step(False)
        if self.rng.random() < 0.4:
            self.scores.append(self.score())

    @property
    def results(self):
        return [*self.steps, *(result for result, _ in self.scores)]

    def source(self):
        host, rng, whole = self.host, self.rng, self.whole[-1]
        match rng.randrange(8 if len(self.whole) == 1 else 5):
            case 0 | 1:
                return host.matmul(whole, host.weight("whole"))
            case 2:
                return host.apply("add", host.reduce("sum", whole), whole)
            case 3:
                return whole
        return rng.choice(self.values)

    def chain(self, x):
        host, rng = self.host, self.rng
        for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 4])):
            match rng.randrange(12):
                case 0 | 1 | 2:
                    x = host.apply(rng.choice(FUNCTIONS + host.MORE_FUNCTIONS), x)
                case 3 | 4 | 5 | 6:
                    operands = [x, host.number(rng.choice(NUMBERS))]
                    x = host.apply(rng.choice(ARITHMETIC), *operands[:: rng.choice([1, 1, 1, -1])])
                case 7:
                    x = host.apply(rng.choice(ARITHMETIC), x, rng.choice(self.values))
                case 8:
                    row = rng.choice([host.weight, host.constant])("row")
                    x = host.apply(rng.choice(ARITHMETIC), x, row)
                case 9:
                    x = host.apply("log", host.apply("add", x, host.number(1)))
                case 10:
                    x = rng.choice([host.flip, host.rotate])(x)
                case 11:
                    x = rng.choice([self.over_its_extreme, self.over_a_length])(x)
            self.values.append(x)
        return x

    def over_its_extreme(self, x):
        host = self.host  # The sign of a zero that a reduction picks depends on its order.
        extreme = host.reduce(self.rng.choice(["max", "min"]), x)
        return host.apply("div", x, host.apply("abs", extreme))

    def over_a_length(self, x):
        host = self.host
        squares = host.reduce("sum", host.apply("square", self.whole[-1]))
        return host.apply("div", x, host.apply("sqrt", squares))

    def step(self, x):
        host, rng = self.host, self.rng
        match rng.randrange(8):
            case 0 | 1 | 2:
                y = host.apply(rng.choice(["floor", "floor", "ceil", "round", "sign"]), x)
            case 3:
                other = rng.choice([host.number(rng.choice([0, 0.5, 1, 1, 2, 13])), *self.values])
                y = host.to_float(host.apply(rng.choice(COMPARISONS), x, other))
            case 4:
                y = host.to_float(host.to_integer(x))
            case 5:
                y = host.apply("floor_mod", x, host.number(rng.choice(DIVISORS)))
                y = host.apply("floor", y)
            case _:
                return host.rank(rng, x)
        bounded = host.apply("minimum", host.apply("abs", y), host.number(LARGEST_WHOLE))
        bounded = host.select(host.apply("equal", y, y), bounded, self.whole[0])
        if rng.random() < 0.5:
            ids = host.apply("minimum", host.reduce("min", bounded), host.number(TABLE_ROWS - 1))
            bounded = host.look_up(host.weight("table"), host.to_integer(ids))
        self.whole.append(bounded)
        return y

    def score(self):
        """With the error that another order of its sums could cause."""
        host, rng, (a, b) = self.host, self.rng, self.inputs.values()
        match rng.randrange(4):
            case 0:
                name, sign = rng.choice([("sub", -1), ("add", 1)])
                joined = host.concat([a, b, host.apply(name, a, b)])
                return host.matmul(joined, host.weight("crossed")), (
                    lambda a, b: abs(np.hstack([a, b, a + sign * b])) @ abs(WEIGHTS["crossed"])
                )
            case 1:
                layer = host.matmul(host.apply("sub", a, b), host.weight("dense"))
                return host.apply("mul", layer, host.weight("row")), (
                    lambda a, b: abs(a - b) @ abs(WEIGHTS["dense"]) * WEIGHTS["row"]
                )
            case 2:
                return host.reduce("mean", a), lambda a, b: abs(a).sum(1, keepdims=True) / WIDTH
        return host.apply(rng.choice(FUNCTIONS + host.MORE_FUNCTIONS), a), lambda a, b: 1.0


def assert_same(seed, graph, request, actual, expected):
    """`graph` is any host's form of it."""
    with np.errstate(all="ignore"):
        slacks = [slack(*(np.float64(request[k]) for k in "ab")) for _, slack in graph.scores]
        for number, (new, old) in enumerate(zip(actual, expected, strict=True)):
            new, old, where = np.asarray(new), np.asarray(old), f"result {number} of graph {seed}"
            assert (new.shape, new.dtype) == (old.shape, old.dtype), where
            agrees = (new == old) | ((new != new) & (old != old))
            if number >= len(graph.steps):
                agrees |= (
                    abs(new - old) <= 1e-5 * abs(old) + 2e-6 * slacks[number - len(graph.steps)]
                )
            rows = np.flatnonzero(~agrees.reshape(len(new), -1 if new.size else 0).all(1))
            assert not len(rows), (
                f"{where}: {len(rows)} of {len(new)} rows differ. {new[rows[0]]} is not "
                f"{old[rows[0]]} for { ({key: x[rows[0]].tolist() for key, x in request.items()}) }"
            )
