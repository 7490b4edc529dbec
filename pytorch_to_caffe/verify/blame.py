"""Finds the layer that a mismatch comes from."""

from __future__ import annotations

import copy
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from caffe_proto import Array, Net, write_net

from ..diagnostics import VerificationError
from ..ir import Blob, Graph, NetStep, Node
from ..ir.plan import Transfer
from ..runtimes import Dumps
from .check import Check
from .comparison import Comparison, as_array
from .saved_net import SavedNet


def first_divergence(check: Check) -> Comparison:
    """Find the first blob past the limit, with the layer to blame."""
    saved, graph, found = check.saved, check.saved.graph, check.found
    past = (blob for blob in graph.blobs() if blob in found and found[blob].error > check.limit)
    blob = next(past, None) or max(found, key=lambda blob: found[blob].error)
    # Any layer since the last blobs that agreed may be the cause. Other weights settle it.
    suspects = _nodes_before(graph, blob, found)
    edited = {node for step in saved.plan.nets for node in _edited(step, saved.nets[step.name])}
    changed = [node for node in suspects if node in edited]
    if not changed and _is_in_place(suspects[0]):
        errors = _overwritten_errors(check, suspects)
        limit = min(check.limit, found[blob].error / 10)  # an activation may magnify an error
        wrong = [earlier for earlier in errors if errors[earlier] > limit]
        agreed = {*found, *errors}.difference(wrong)
        suspects = _nodes_before(graph, next(iter(wrong), blob), agreed)
    own = (node for node in suspects if not _is_in_place(node))
    cause = changed[-1] if changed else next(own, suspects[-1])
    return replace(found[blob], layer=saved.plan.labels[cause], module=cause.origin.module)


def _edited(step: NetStep, saved: SavedNet) -> list[Node]:
    """Find the nodes whose weights in the files are not the plan's."""
    files = {} if isinstance(saved.runtime, Dumps) else saved.runtime.files.read().weights
    own = step.net.weights if step.net else files
    nodes = (node for node in step.graph.nodes if node.name in files)
    return [node for node in nodes if not _equal(files[node.name], own.get(node.name, []))]


def _nodes_before(graph: Graph, blob: Blob, compared: Collection[Blob]) -> list[Node]:
    """The nodes between a blob and the last blobs that were compared, the latest first."""
    nodes, unexplained = [], {blob}
    for node in reversed(graph.nodes):
        if not unexplained.isdisjoint(node.outputs):
            nodes.append(node)
            unexplained.update(earlier for earlier in node.inputs if earlier not in compared)
    return [node for node in nodes if not isinstance(node.op, Transfer)]


def _is_in_place(node: Node) -> bool:
    return bool(node.inputs) and node.inputs[0].name == node.outputs[0].name


def _overwritten_errors(check: Check, suspects: Sequence[Node]) -> dict[Blob, float]:
    """Run the files with no layer in place, to see the blobs that these nodes overwrite."""
    sample, saved = check.failing_sample, check.saved.net_of[suspects[0].outputs[0]]
    runtime = saved.runtime
    hidden = {node.inputs[0] for node in suspects if _is_in_place(node)}
    if sample is None or isinstance(runtime, Dumps) or not saved.has_same_layers:
        return {}
    net = _out_of_place(runtime.files.structure)
    tops = {layer.name: layer.top for layer in net.message.layer}
    names = {
        blob: name
        for node in saved.graph.nodes
        for blob, name in zip(node.outputs, tops[node.name], strict=True)
        if blob in hidden and blob.symbol is not None
    }
    with tempfile.TemporaryDirectory() as folder:
        files = replace(runtime.files, prototxt=Path(folder, "net.prototxt"))
        write_net(net, files.prototxt)
        try:
            other = copy.copy(saved)
            other.runtime = type(runtime)(files)
            got = check.saved.with_net(saved, other).run(sample, names).rest()
        except VerificationError:  # the mismatch is the news, and stands without this
            return {}
    errors = {}

    def observe(blob: Blob, tensor: Tensor) -> None:
        values = saved.arranged(blob, got[blob], tuple(tensor.shape))
        errors[blob] = check.saved.row(blob, values, as_array(tensor)).error

    check.side.watch(sample, [blob for blob in names if blob in got], observe)
    return errors


def _out_of_place(net: Net) -> Net:
    """A copy in which every blob has one writer. The last writer keeps the name."""
    message = copy.deepcopy(net.message)
    last = {top: n for n, layer in enumerate(message.layer) for top in layer.top}
    current: dict[str, str] = {}
    for n, layer in enumerate(message.layer):
        layer.bottom[:] = [current.get(name, name) for name in layer.bottom]
        if layer.type != "Input":
            current |= {top: top if last[top] == n else f"{top}_before_{n}" for top in layer.top}
            layer.top[:] = [current[top] for top in layer.top]
    return Net(message, {})


def _equal(first: Sequence[Array], second: Sequence[Array]) -> bool:
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(
        np.array_equal(*pair, equal_nan=True) for pair in pairs
    )
