"""Who holds the weights."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable

import numpy as np

from ..ir.graph import Graph, Layer, memory_of

_MANY = 8  # few readers other than Caffe know shared weights, so a few copies are the safer form


def share_weights(graph: Graph) -> None:
    """Store once the weights that many layers use, as the steps of an unrolled RNN do."""
    users: defaultdict[Hashable, list[Layer]] = defaultdict(list)
    for layer in graph.layers:
        if layer.type in ("InnerProduct", "Convolution") and layer.weights and not layer.verbatim:
            users[layer.type, tuple(map(memory_of, layer.weights))].append(layer)
    for owner, *others in users.values():
        if 1 + len(others) >= _MANY:
            owner.lends = True
            for layer in others:
                layer.lender, layer.weights = owner, []


def copy_weights(graph: Graph) -> None:
    """Part the weights from the model's memory. Each is copied once, however many use it."""
    originals = [weight for layer in graph.layers for weight in layer.weights]
    uses = Counter(map(memory_of, originals))
    copies = {memory_of(weight): weight for weight in originals}
    # One large block gets huge pages, and so fills much sooner than many small ones.
    free = np.empty(sum(weight.size for weight in copies.values()), np.float32)
    for key, weight in copies.items():
        copies[key], free = free[: weight.size].reshape(weight.shape), free[weight.size :]
        copies[key][...] = weight
        copies[key].flags.writeable = uses[key] == 1
    for layer in graph.layers:
        layer.weights = [copies[memory_of(weight)] for weight in layer.weights]
