"""A graph, with the file that it is written as."""

from __future__ import annotations

from typing import NamedTuple

from caffe_proto import Net, Schema

from ...ir import Graph, ops
from .layers import Layer


class Emitted(NamedTuple):
    graph: Graph
    """Legal for its target, with names, and with weights of its own."""
    layers: list[Layer]
    net: Net
    schema: Schema

    @property
    def has_custom_layers(self) -> bool:
        return any(isinstance(node.op, ops.Custom) for node in self.graph.nodes)
