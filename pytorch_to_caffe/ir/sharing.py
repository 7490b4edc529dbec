"""Which nodes share weights, and whose memory the weights are in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from .graph import Graph
from .node import Node
from .weight import Weight

_MANY = 8  # few readers other than Caffe know shared weights, so a few copies are the safer form


def shared_weights(graph: Graph) -> dict[Node, Node]:
    """Map each of many nodes with the same weights, as in an unrolled RNN, to the first of them."""
    users: defaultdict[Hashable, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.op.can_share_weights:
            users[type(node.op), node.op.weights].append(node)
    return {node: nodes[0] for nodes in users.values() if len(nodes) >= _MANY for node in nodes}


_borrows = ContextVar("borrows", default=False)


@contextmanager
def borrowed_weights() -> Iterator[None]:
    """Make no snapshots, for a caller that owns the model and will never change it."""
    token = _borrows.set(True)
    try:
        yield
    finally:
        _borrows.reset(token)


def snapshot_weights(graph: Graph) -> None:
    """Copy the weights out of the model's memory. Each is copied once, however many use it."""
    if _borrows.get():
        return
    originals = dict.fromkeys(weight for node in graph.nodes for weight in node.op.weights)
    # One large block gets huge pages, and so fills much sooner than many small ones.
    free = np.empty(sum(weight.size for weight in originals), np.float32)
    copies = {}
    for weight in originals:
        place, free = free[: weight.size].reshape(weight.shape), free[weight.size :]
        weight.copy_into(place)
        copies[weight] = Weight(place)
    for node in graph.nodes:
        node.op = node.op.map_weights(copies.__getitem__)
