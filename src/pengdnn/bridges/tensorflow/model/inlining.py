"""Flattens a function, so that regions grow across the calls that Keras makes for each layer."""

from collections.abc import Callable, Iterable

from tensorflow.core.framework import node_def_pb2

from pengdnn.bridges.tensorflow.model.body import (
    ARGUMENT,
    Body,
    Library,
    Node,
    Tensor,
    read_function,
)

V1_CONTROL_FLOW = {
    f"{ref}{op}"
    for ref in ("", "Ref")
    for op in ("Switch", "Merge", "Enter", "Exit", "NextIteration")
}


def has_v1_control_flow(body: Body) -> bool:
    return any(node.op in V1_CONTROL_FLOW for node in body.nodes.values())


def read_inlined(function: object, library: Library, callers: tuple[object, ...] = ()) -> Body:
    body = read_function(function, library)
    if has_v1_control_flow(body):  # In an untaken TF1 branch, every inlined node would need gating.
        return body
    moved: dict[Tensor, Tensor] = {}
    for call in list(body.nodes.values()):
        callee = library.callee(call)
        if callee is not None and not any(callee is caller for caller in (function, *callers)):
            inner = read_inlined(callee, library, (function, *callers))
            if not has_v1_control_flow(inner):
                moved |= splice(body, call, inner, library)

    def follow(tensor: Tensor) -> Tensor:
        while tensor in moved:
            tensor = moved[tensor]
        return tensor

    for node in body.nodes.values():
        node.inputs = list(map(follow, node.inputs))
    body.results = list(map(follow, body.results))
    return body


def splice(body: Body, call: Node, inner: Body, library: Library) -> dict[Tensor, Tensor]:
    """The call becomes a NoOp that waits for the callee's effects. Returns where outputs went."""
    parameters = [node.name for node in inner.nodes.values() if node.op == ARGUMENT]
    given = dict(zip(parameters, call.inputs, strict=True))
    names = {name: tensor.node for name, tensor in given.items()}
    nodes = [node for node in inner.nodes.values() if node.op != ARGUMENT]
    for node in nodes:
        names[node.name] = body.unique_name(f"{call.name}/{node.name}")
        node.proto.name = names[node.name]
        node.proto.attr.pop("_class", None)  # It colocates nodes by their old names.
        body.nodes[node.name] = node

    def outer(tensor: Tensor) -> Tensor:
        return given.get(tensor.node) or Tensor(names[tensor.node], tensor.port)

    for node in nodes:
        node.inputs = list(map(outer, node.inputs))
        node.controls = [names[name] for name in node.controls]
        # What guards the call, such as an assertion, still guards whatever in it could fail.
        if node.inputs or node.definition.is_stateful:
            node.controls += call.controls

    done = library.node(node_def_pb2.NodeDef(name=call.name, op="NoOp"))
    stateful = [node.name for node in nodes if node.definition.is_stateful]
    done.controls = [*call.controls, *stateful, *(names[name] for name in inner.must_run)]
    body.nodes[call.name] = done
    body.must_run.append(call.name)
    return {Tensor(call.name, port): outer(result) for port, result in enumerate(inner.results)}


def loosen_order(body: Body, has_effect: Callable[[Node], bool]) -> None:
    """Keeps only the control edges that order effects.

    tf.function makes each result wait for every variable read. If nothing writes the variable,
    that orders nothing, and would only cut regions apart.
    """
    if has_v1_control_flow(body):  # There, control edges also say which branch a node is in.
        return
    latest_effects: dict[str, frozenset[str]] = {}
    for node in body.ancestors(body.nodes):
        earlier = {latest_effects[name] for name in node.predecessors}
        merged = earlier.pop() if len(earlier) == 1 else frozenset[str]().union(*earlier)
        latest_effects[node.name] = frozenset([node.name]) if has_effect(node) else merged
        implied = frozenset[str]().union(
            *(latest_effects[t.node] for t in node.inputs if node.controls)
        )
        node.controls = sorted(
            {e for name in node.controls for e in latest_effects[name]} - implied
        )
    body.must_run = sorted({effect for name in body.must_run for effect in latest_effects[name]})


def hand_on_waits(body: Body, results: Iterable[Tensor]) -> None:
    """A constant that waits for assertions leaves that to its readers, and so can be folded."""
    kept = {tensor.node for tensor in results} | set(body.must_run)
    waits = {
        node.name: node.controls
        for node in body.nodes.values()
        if node.op == "Const" and node.controls and node.name not in kept
        if all(name in body.nodes and body.nodes[name].op == "Assert" for name in node.controls)
    }
    if not waits or has_v1_control_flow(body):
        return
    for node in body.nodes.values():
        handed = (name for earlier in node.predecessors for name in waits.get(earlier, ()))
        node.controls = [] if node.name in waits else [*dict.fromkeys([*node.controls, *handed])]
