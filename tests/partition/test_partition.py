"""The partitioner, on a host whose graphs are written as text."""

import random

import pytest

from pengdnn.ir import Builder, Unsupported
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.partition.regions import Host, Partition
from pengdnn.partition.roles import Role, Verdicts
from pengdnn.partition.sizes import bind_sizes
from pengdnn.partition.steps import before_steps, has_the_hosts_bits

ROLES = {"in": Role.HOST, "op": Role.FUSIBLE, "gated": Role.FUSIBLE, "view": Role.FREE}


class Toy(Host):
    """Each of `text`'s statements is a name, a kind and operands. The last is the result."""

    def __init__(self, text, least_nodes=1):
        self.nodes = {name: rest for name, *rest in map(str.split, text.split(";"))}
        self.least_nodes, self.verdicts = least_nodes, Verdicts()
        for name in self.nodes:
            self.verdicts.judge(name, lambda name=name: self.examine(name))
        self.partition = Partition(self, self.verdicts)

    def examine(self, node):
        if (kind := self.nodes[node][0]) not in ROLES:
            raise Unsupported(f"no {kind} kernel")
        return ROLES[kind]

    def reads(self, node):
        return self.nodes[node][1:]

    predecessors = reads

    def makes(self, node):
        return [node]

    def results(self):
        return {name: name for name in list(self.nodes)[-1:]}

    def keeps_its_order(self, node):
        return self.nodes[node][0] == "random"

    def context(self, node):
        return self.nodes[node][0] == "gated"

    def objection(self, group):
        return "too small" if len(group) < self.least_nodes else None

    @property
    def groups(self):
        return ["".join(group) for group in self.partition.groups]


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        ("x in; a op x; b op x; c op a b", ["abc"]),
        ("x in; a op x; s sort a; b op a s", ["a", "b"]),
        ("x in; a op x; v view a; s sort v; w view s; b op a w", ["a", "b"]),
        ("x in; a op x; v view a; b op v", ["ab"]),
        ("x in; a op x; s sort x; b op a s", ["ab"]),
        ("x in; a op x; g gated a; b op a g", ["a", "g", "b"]),
        ("x in; a op x; r sort a; q sort x; b op q; z sort r b", ["ab"]),
        ("x in; a op x; r random a; q random x; b op q; z sort r b", ["a", "b"]),
    ],
)
def test_groups(text, groups):
    assert Toy(text).groups == groups


def test_what_stays_has_a_reason():
    toy = Toy("x in; a op x; s sort a; b op s; c op b", least_nodes=2)
    assert toy.groups == ["bc"]
    assert toy.verdicts.reasons == {"s": "no sort kernel", "a": "too small"}
    assert toy.partition.hosted == ["x", "a", "s"]


def test_the_border():
    toy = Toy("x in; u view x; a op u; b op a; c op b; v view c; s sort v; w view s; d op w b")
    partition = toy.partition
    assert toy.groups == ["abc", "d"]
    assert set(partition.hosted) == set("xvs")
    assert list(map(partition.with_free_operands, toy.groups)) == [list("uabc"), list("wd")]
    assert partition.outputs("xsb") == [["b", "c"], ["d"]]


@pytest.mark.parametrize("seed", range(30))
def test_no_path_leaves_a_region_and_comes_back(seed):
    rng, lines = random.Random(seed), ["0 in"]
    for number in range(1, 25):
        kind = rng.choice(["op", "op", "op", "gated", "view", "sort"])
        lines.append(f"{number} {kind} {rng.randrange(number)} {rng.randrange(number)}")
    toy = Toy(";".join(lines))
    for group in map(set, toy.partition.groups):
        after, after_leaving = set(), set()
        for node, (kind, *operands) in toy.nodes.items():
            if node in group or after.intersection(operands):
                after.add(node)
                if after_leaving.intersection(operands) or (node not in group and kind != "view"):
                    after_leaving.add(node)
        assert not group & after_leaving


def test_a_chain_runs_from_a_step_back_to_a_sum():
    toy = Toy("x in; a op x; m sum a; b op m; f floor b; c op x; d op f")

    def before(*ends):
        return before_steps("f", toy.reads, lambda node: node == "m", ends)

    assert before() == set("mb")
    assert before("c") == set("mbcx")


def test_only_one_rounding_has_the_hosts_bits():
    build = Builder()
    x = build.input("x", DType.F32, (4,))
    once = build.apply("relu", build.apply("mul", x, 3.0))
    assert has_the_hosts_bits([once], {x})
    for other in build.apply("add", once, 1.0), build.apply("tanh", x), build.softmax(x, 0):
        assert not has_the_hosts_bits([other], {x})


def test_sizes_that_no_input_gives_get_an_input():
    build, (a, b, c) = Builder(), map(symbol, "abc")
    build.input("x", DType.F32, (a, 2 * b))
    added = bind_sizes(build, [a, 2 * b, c + 1], lambda _: build.input("y", DType.ANY, (b, c)))
    assert added == [b.atom]
