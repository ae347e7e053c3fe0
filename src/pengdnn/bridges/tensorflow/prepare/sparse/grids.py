"""Adds the dense nodes that stand for a list, and remembers which lists are the same."""

import tensorflow as tf

from pengdnn.bridges.tensorflow.model.body import Library, Tensor
from pengdnn.bridges.tensorflow.prepare.new_nodes import Operand, Writer
from pengdnn.bridges.tensorflow.prepare.sparse.listed import Entries, Values
from pengdnn.bridges.tensorflow.translate.analysis import Analysis
from pengdnn.bridges.tensorflow.translate.reasons import Unfollowed
from pengdnn.ir import Unsupported
from pengdnn.jit.size import Shape, Size, product, symbol


class GridWriter(Writer):
    def __init__(self, analysis: Analysis, library: Library) -> None:
        super().__init__(analysis, library)
        self._derived: dict[tuple[Entries | None, Tensor], Entries] = {}
        self.partitions: dict[tuple[Entries, ...], Entries] = {}
        """Subsets that are known to make up a list, each entry in just one of them."""
        self._vectors: set[Entries] = set()
        self._counts: dict[Entries, Size] = {}
        self._counted: dict[Size, Entries] = {}

    def derived(self, source: Entries | None, entries: Entries) -> Entries:
        """Ids and weights are pruned and filled by separate nodes, yet stay the same entries."""
        return self._derived.setdefault((source, entries.mask), entries)

    def whole(self, shape: Tensor) -> Entries:
        """Every element of a grid."""
        return self.derived(None, Entries(self.op("Fill", shape, True), is_full=True))

    def vector(self, tensor: Tensor) -> Entries:
        """The values of a list that omits nothing, so that a plain tensor can stand for it."""
        self._vectors.add(entries := self.whole(self.dense_shape(tensor)))
        return entries

    def plain_or_listed(self, values: Values) -> Tensor | Values:
        return values.dense if values.entries in self._vectors else values

    def count_of(self, entries: Entries) -> Size:
        if entries not in self._counts:
            self._counts[entries] = symbol(f"entries{len(self._counts)}")
            self._counted[self._counts[entries]] = entries
        return self._counts[entries]

    def entries_counted_by(self, count: Size) -> Entries:
        if count not in self._counted:
            raise Unfollowed("its size is not the number of a sparse tensor's entries")
        return self._counted[count]

    def dense_shape(self, tensor: Tensor) -> Tensor:
        return self.op("Shape", tensor, out_type=tf.int64.as_datatype_enum)

    def exactly(self, tensor: Tensor, replacement: Tensor) -> Tensor:
        """The two are equal whatever the request's shapes, so TensorFlow may read either."""
        self.analysis.scope.exact[tensor] = replacement
        self.analysis.scope.sound.add(replacement)
        return replacement

    def regrid(self, x: Tensor, grid: Tensor, inner: Shape = ()) -> Tensor:
        """`x` in the shape of `grid`, followed by `inner`."""
        goal = self.shape(grid) + inner
        if self.shape(x) == goal:
            return x
        if product(self.shape(x)) != product(goal) or not all(isinstance(n, int) for n in inner):
            raise Unsupported("its entries are not known to have the shape of their grid")
        return self.op("Reshape", x, self.concat([self.dense_shape(grid), self.sizes(inner)], 0))

    def cut_to(self, x: Tensor, grid: Tensor) -> Tensor:
        """With its leading axes as long as those of `grid`. What lies beyond is never picked."""
        own, goal = self.shape(x), self.shape(grid)
        if own[: len(goal)] == goal:
            return x
        sizes = self.concat([self.dense_shape(grid), self.sizes([-1] * (len(own) - len(goal)))], 0)
        return self.op("Slice", x, self.sizes([0] * len(own)), sizes)

    def origin(self, sizes: Tensor) -> Tensor:
        """The tensor behind any Identity nodes, so that equal sizes are seen to be equal."""
        node = self.analysis.nodes[sizes.node]
        is_copy = node.op == "Identity" and sizes in self.analysis.folded
        return self.origin(node.inputs[0]) if is_copy else sizes

    def masked(self, mask: Tensor, x: Tensor, otherwise: Operand) -> Tensor:
        """The mask covers the leading axes of `x`."""
        while len(self.shape(mask)) < len(self.shape(x)):
            mask = self.op("ExpandDims", mask, -1)
        return self.op("SelectV2", mask, x, otherwise)
