"""Checks a finished graph against a target's layer types and limits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..backend.emit.layers import Silence, file_layers
from ..diagnostics import THE_INPUT, THE_OUTPUT, Blocker, Code, Origin
from ..diagnostics.wording import counted
from ..ir import Graph, Node, ops
from .lacks import lack_of, reason
from .target import Target

_NO_SILENCE = "it has no Silence layer, for a blob that nothing reads"


def check(graph: Graph, target: Target) -> Iterator[Blocker]:
    """Give one blocker for each call that made a layer which the target cannot take.

    It checks the layers as they will be written, so also those that the graph leaves out.
    """

    def limit(origin: Origin, why: str, remedy: str) -> Blocker:
        return Blocker(origin, f"{target.title} {why}", remedy, Code.TARGET_LIMIT)

    for blob in graph.inputs:
        if len(blob.shape) not in target.input_ranks:
            ranks = " or ".join(map(str, target.input_ranks))
            why = f"takes inputs of rank {ranks}, and this is {blob.shape}"
            yield limit(THE_INPUT, why, "take an (N, C, H, W) input and reshape it in forward")
    if target.max_inputs and len(graph.inputs) > target.max_inputs:
        why = f"takes at most {counted(target.max_inputs, 'input')}, not {len(graph.inputs)}"
        yield limit(THE_INPUT, why, "join the inputs with torch.cat, and split them in forward")
    found: defaultdict[Node, list[str]] = defaultdict(list)
    for node, problem in target.graph_problems(graph):
        found[node].append(problem)
    by_call: defaultdict[Origin, list[str]] = defaultdict(list)
    refused = {b for n in graph.nodes if isinstance(n.op, ops.Refused) for b in n.outputs}
    for node in (layer.node for layer in file_layers(graph, target.shares_weights, None)):
        if isinstance(node.op, Silence):
            if "Silence" not in target.layer_types and not refused.issuperset(node.inputs):
                by_call.setdefault(node.origin, [_NO_SILENCE])
        elif problems := [*node_problems(node, target), *found[node]]:
            by_call[node.origin] += problems
    for origin, problems in by_call.items():
        why = reason(origin, problems, target.title)
        if origin is THE_INPUT:
            yield Blocker(origin, why, "leave out the unused input", Code.TARGET_LIMIT)
        else:
            yield Blocker(origin, why, code=Code.TARGET_LIMIT)
    if target.max_outputs and len(graph.outputs) > target.max_outputs:
        why = f"allows {target.max_outputs} outputs, not {len(graph.outputs)}"
        yield limit(THE_OUTPUT, why, "return fewer tensors, or join some with torch.cat")


def node_problems(node: Node, target: Target) -> Iterator[str]:
    """Say why a target cannot take one node."""
    if isinstance(node.op, (ops.Refused, ops.Custom)):  # listed already, or the user's own
        return
    if node.op.layer in target.layer_types:
        for form in target.lacking_forms(node):
            yield f"its {node.op.type} does not take {form.about}"
        yield from target.problems(node)
    else:
        yield lack_of(type(node.op))
