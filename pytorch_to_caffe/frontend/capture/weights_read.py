"""Finds the parameters and buffers that an export depends on."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from torch import nn

from ...torch_private import has_storage, plain_tensors, registered_weights
from .memory import storage_ids
from .trace import Constant, Node, Trace, find


def weights_read(
    modules: Mapping[str, nn.Module], trace: Trace, live: Sequence[Node], read_aside: Container[int]
) -> frozenset[str]:
    """Name them as ``state_dict`` does. Where it cannot be told, a weight counts as read.

    ``read_aside`` has the ids of the storages that were used outside the trace's nodes, as in
    computing one weight from another.
    """
    nodes = trace.nodes if trace.kept_branches else live  # any node may have decided a branch
    arguments = [trace.outputs, *((node.args, node.kwargs) for node in nodes)]
    converted = {id(part) for whole in find(nn.Module, arguments) for part in whole.modules()}
    with plain_tensors():
        storages = storage_ids(constant.tensor for constant in find(Constant, arguments))
        return frozenset(
            f"{path}.{name}".lstrip(".")
            for path, module in modules.items()
            for name, weight in registered_weights(module)
            if id(module) in converted
            or not has_storage(weight)
            or (key := id(weight.untyped_storage())) in storages
            or key in read_aside
        )
