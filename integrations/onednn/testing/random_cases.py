"""Seeded benchdnn cases that mix layouts, types, broadcasts and post-ops as no list would."""

from random import Random

_TYPES = "f32", "f32", "bf16", "f16", "s8", "u8"
_PRODUCTS = *["f32"] * 4, "bf16", "f16:f16:f32", "u8:s8:u8", "u8:s8:s32", "s8:s8:f32", "s8:s8:bf16"
# These are exact on benchdnn's data, so a difference is never a matter of rounding.
_ELTWISE = "relu", "relu:0.5", "linear:2:1", "abs", "clip:-3:6", "round"
_BINARY = "add", "sub", "mul", "max", "min", "ge", "ne"


def _joined(sizes):
    return "x".join(map(str, sizes))


class Cases(Random):
    """A method for each of benchdnn's drivers gives the options of one case."""

    def __init__(self, seed, version):
        super().__init__(seed)
        self.version = version

    def matmul(self):
        batch = [self.randint(1, 3) for _ in range(self.choice([0, 0, 1, 2, 3]))]
        rank, (m, k, n) = len(batch) + 2, map(self._size, (70, 150, 100))
        a, b = [*batch, m, k], [*batch, k, n]
        for axis in range(len(batch)):
            self.choice([a, b, [*batch], [*batch]])[axis] = 1
        layouts = "--stag={} --wtag={} --dtag={}".format(*(self._tag_or_any(rank) for _ in "abc"))
        if self.random() < 0.25:
            layouts = "--strides=" + ":".join(map(self._strides, (a, b, [*batch, m, n])))
        bias = f"--bia_dt={self.choice(['undef', 'f32'])} --bia_mask={self.randrange(1 << rank)}"
        return f"{self._product(rank, shifts=True)} {layouts} {bias} {_joined(a)}:{_joined(b)}"

    def ip(self):
        space = "dhw"[self.randint(0, 3) :]
        tag = self._tag_or_any(len(space) + 2)
        layouts = f"--stag={tag} --wtag={self.choice([tag, 'any'])} --dtag={self._tag_or_any(2)}"
        image = "".join(f"i{axis}{self.randint(1, 3)}" for axis in space)
        sizes = f"mb{self._size(40)}ic{self._size(40)}{image}oc{self._size(70)}"
        return f"--dir={self.choice(['FWD_I', 'FWD_B'])} {self._product(2)} {layouts} {sizes}"

    def conv(self, is_transposed=False):
        space, groups = "dhw"[self.randint(0, 2) :], self.choice([1, 1, 2, 3])
        rank, windows = len(space) + 2, "".join(self._window(axis, is_transposed) for axis in space)
        sizes = f"g{groups}mb2ic{groups * self._size(20)}oc{groups * self._size(20)}{windows}"
        layouts = f"--stag={self._tag_or_any(rank)} --dtag={self._tag_or_any(rank)}"
        weights = self.choice(["any", "any", self._tag(rank + 1)])
        return f"--dir=FWD_B {self._product(rank, shifts=True)} {layouts} --wtag={weights} {sizes}"

    def deconv(self):
        return self.conv(is_transposed=True)

    def pool(self):
        space = "dhw"[self.randint(0, 2) :]
        rank, windows = len(space) + 2, "".join(map(self._window, space))
        tensor = (
            f"--dt={self.choice(_TYPES)} --tag={self._tag(rank)} {self._post_ops(rank, ['abs'], 3)}"
        )
        kind = self.choice(["max", "avg_p"])
        return f"--dir=FWD_I --alg={kind} {tensor} mb2ic{self._size(40)}{windows}"

    def resampling(self):
        space = "dhw"[self.randint(0, 2) :]
        sizes = "".join(f"i{axis}{self.randint(1, 9)}o{axis}{self.randint(1, 9)}" for axis in space)
        tensor = f"--sdt={self.choice(_TYPES)} --tag={self._tag(len(space) + 2)}"
        return f"--alg={self.choice(['nearest', 'linear'])} {tensor} mb2ic{self._size(40)}{sizes}"

    def lrn(self):
        kind = f"--alg={self.choice(['ACROSS', 'WITHIN'])} {self._image()}"
        return f"--dir=FWD_I {kind}ls{self.randint(1, 7)}alpha0.1beta{self.choice([0.75, 0.6])}k2"

    def bnorm(self):
        flags = "".join(flag for flag in "GCHR" if self.random() < 0.6)
        return f"--dir=FWD_I --flags={flags} {self._in_place()} {self._image()}"

    def binary(self):
        shape = self._shape()
        rank, types = len(shape), [self.choice(_TYPES) for _ in range(3)]
        tensors = "--sdt={}:{} --ddt={}".format(*types)
        layouts = f"--stag={self._tag(rank)}:{self._tag(rank)} --dtag={self._tag_or_any(rank)}"
        chain = self._post_ops(rank, others=("sum:0.5", "abs"))
        shapes = f"{_joined(shape)}:{_joined(self._broadcast(shape))}"
        return f"--alg={self.choice(_BINARY)} {tensors} {layouts} {chain} {shapes}"

    def prelu(self):
        shape = self._shape()
        layouts = f"--stag={self._tag(len(shape))}:{self._tag_or_any(len(shape))}"
        return f"--dir=FWD_I {layouts} {_joined(shape)}:{_joined(self._broadcast(shape))}"

    def reduction(self):
        shape = self._shape()
        kept = self._broadcast(shape)
        axis = self.randrange(len(shape))
        shape[axis], kept[axis] = shape[axis] + 1, 1
        layouts = f"--stag={self._tag(len(shape))} --dtag={self._tag_or_any(len(shape))}"
        algorithm = self.choice(["sum", "mean", "max", "min", "norm_lp_sum --p=2"])
        return f"--alg={algorithm} {layouts} {_joined(shape)}:{_joined(kept)}"

    def sum(self):
        shape, count = self._shape(), self.randint(1, 5)
        types, tags = (
            ":".join(each() for _ in range(count))
            for each in (lambda: self.choice(_TYPES), lambda: self._tag(len(shape)))
        )
        layouts = f"--stag={tags} --dtag={self._tag_or_any(len(shape))}"
        return f"--sdt={types} --ddt={self.choice(_TYPES)} {layouts} --scales=0.5 {_joined(shape)}"

    def reorder(self):
        shape = self._shape()
        types = f"--sdt={self.choice(_TYPES)} --ddt={self.choice(_TYPES)}"
        layouts = f"--stag={self._tag(len(shape))} --dtag={self._tag(len(shape))}"
        scales = self.choice(["", "src:per_dim_1", "dst:common:2"])
        return f"{types} {layouts} --attr-scales={scales} {_joined(shape)}"

    def shuffle(self):
        shape, group = self._shape(), self.randint(1, 9)
        shape[axis := self.randrange(len(shape))] *= group
        tensor = f"--dt={self.choice(_TYPES)} --tag={self._tag(len(shape))}"
        group = self.choice([group, shape[axis] // group])
        return f"{tensor} --axis={axis} --group={group} {_joined(shape)}"

    def rnn(self):
        cell = self.choice(
            ["VANILLA_RNN --activation=TANH", "VANILLA_LSTM", "VANILLA_GRU", "LBR_GRU"]
        )
        way = self.choice(["left2right", "right2left", "sum", "concat"])
        layouts = f"{self.choice(['abc', 'bac'])}:{self.choice(['any', 'abcde'])}:abc"
        sizes = f"l{self.randint(1, 3)}t{self.randint(1, 4)}mb{self._size(70)}sic{self._size(40)}"
        kind = f"--prop=FWD_I --alg={cell} --direction={way}"
        kind += f" --tag={layouts}" * (self.version != "3.4")  # Which has no such option.
        return f"{kind} --trivial-strides=true {sizes}"

    def eltwise(self):
        shape = self._shape()
        function = f"--alg={self.choice(['relu', 'linear', 'clip'])} --alpha=0.5 --beta=1"
        tensor = f"--dt={self.choice(_TYPES)} --tag={self._tag(len(shape))} {self._in_place()}"
        chain = self._post_ops(len(shape), others=())
        return f"--dir=FWD_I {function} {tensor} {chain} {_joined(shape)}"

    def softmax(self):
        shape = self._shape()
        types = f"--sdt={self.choice(_TYPES)} --ddt={self.choice(_TYPES)}"
        layouts = f"--stag={self._tag(len(shape))} --dtag={self._tag_or_any(len(shape))}"
        kind = f"--alg={self.choice(['SOFTMAX', 'LOGSOFTMAX'])} --axis={self.randrange(len(shape))}"
        return f"--dir=FWD_I {types} {layouts} {kind} {_joined(shape)}"

    def lnorm(self):
        shape = self._shape()
        tensor = f"--dt={self.choice(_TYPES)} --tag={self._tag(len(shape))} {self._in_place()}"
        flags = self.choice(["", "C", "H", "CH", "GCH"])
        return f"--dir=FWD_I --flags={flags} {tensor} {_joined(shape)}"

    def concat(self):
        shape = self._shape()
        rank, axis = len(shape), self.randrange(len(shape))
        widths = [self._size(30) for _ in range(self.randint(2, 5))]
        parts = ":".join(_joined([*shape[:axis], width, *shape[axis + 1 :]]) for width in widths)
        types = f"--sdt={self.choice(_TYPES)} --ddt={self.choice(_TYPES)}"
        layouts = f"--stag={':'.join(self._tag(rank) for _ in widths)} --dtag={self._tag(rank)}"
        return f"{types} {layouts} --axis={axis} {parts}"

    def _size(self, most):
        return self.choice([1, self.randint(2, 9), self.randint(2, most), self.choice([16, 17])])

    def _shape(self):
        shape = [self.randint(1, 5) for _ in range(self.randint(2, 5))]
        shape[self.randrange(len(shape))] = self._size(300)
        return shape

    def _broadcast(self, shape):
        return [self.choice([size, 1]) for size in shape]

    def _image(self):
        space = "dhw"[self.randint(0, 3) :]
        sizes = "".join(f"i{axis}{self.randint(1, 6)}" for axis in space)
        return f"--tag={self._tag(len(space) + 2)} mb{self.choice([2, 4])}ic{self._size(70)}{sizes}"

    def _window(self, axis, is_transposed=False):
        taps, stride, dilation = self.randint(1, 3), self.randint(1, 3), self.randint(0, 1)
        reach = (taps - 1) * (dilation + 1) + 1
        size, before, after = reach + self.randint(0, 3), *(self.randrange(taps) for _ in "ab")
        outputs = (before + size + after - reach) // stride + 1
        size, outputs = (outputs, size) if is_transposed else (size, outputs)
        window = {"i": size, "o": outputs, "k": taps, "s": stride, "d": dilation, "p": before}
        return "".join(f"{name}{axis}{value}" for name, value in window.items())

    def _tag(self, rank):
        axes = "abcdef"[:rank]
        return self.choice([axes, "".join(self.sample(axes, rank))])

    def _tag_or_any(self, rank):
        return self.choice(["any", self._tag(rank), self._tag(rank)])

    def _strides(self, shape):
        strides, stride = [0] * len(shape), self.choice([1, 1, 2])
        for axis in self.sample(range(len(shape)), len(shape)):
            strides[axis], stride = stride, stride * shape[axis] + self.choice([0, 0, 3])
        return _joined(strides)

    def _in_place(self):
        return f"--inplace={self.choice(['true', 'false'])}"

    def _product(self, rank, shifts=False):
        types = self.choice(_PRODUCTS)
        scales = "src:common:0.25", self.choice(["wei:common:0.5", "wei:per_oc"]), "dst:common:2"
        chosen = self.sample(scales, self.randint(0, 3) if "s8" in types else 0)
        chain = self._post_ops(rank, others=(*self.sample(_ELTWISE, 4), "sum:0.5", "prelu:per_oc"))
        points = self.sample(["src:common:3", "dst:common:1"], self.randint(0, 2))
        if shifts and points and "s8" in types:
            chain += f" --attr-zero-points={'+'.join(points)}"
        return f"--dt={types} --attr-scales={'+'.join(chosen)} {chain}"

    def _post_ops(self, rank, others, kinds=None):
        binary = [
            f"{name}:{self.choice(_TYPES)}:{self.randrange(1 << rank)}:{self._tag_or_any(rank)}"
            for name in _BINARY[:kinds]
        ]
        return "--attr-post-ops=" + "+".join(self.sample([*binary, *others], self.randint(0, 4)))
