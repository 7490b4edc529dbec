"""The nodes of a graph, and the blobs between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..diagnostics import Origin
from .bounds import Bounds
from .op import Op
from .shapes import Shape


@dataclass(eq=False)
class Blob:
    """A float32 tensor. Exactly one node writes it, unless it is an input."""

    shape: Shape
    symbol: int | None = None
    """The index of the traced tensor that it stands for. None for a helper."""
    infinite: bool = False
    """It may hold infinities, such as a mask's, so it must never be multiplied by zero."""
    name: str = ""
    """Empty until the graph is emitted."""


@dataclass(eq=False)
class Node:
    """One use of an op."""

    op: Op
    inputs: list[Blob]
    outputs: list[Blob]
    origin: Origin
    absorbed: list[Origin] = field(default_factory=list)
    """Calls whose own nodes were folded into this one."""
    name: str = ""
    """Empty until the graph is emitted."""

    @classmethod
    def of(cls, op: Op, inputs: Sequence[Blob], origin: Origin) -> Node:
        """Make a node, with new output blobs whose shapes follow from the op's rule."""
        infinite = op.may_give_infinity(any(blob.infinite for blob in inputs))
        shapes = op.output_shapes(*[blob.shape for blob in inputs])
        return cls(op, list(inputs), [Blob(shape, None, infinite) for shape in shapes], origin)

    @property
    def output(self) -> Blob:
        (only,) = self.outputs
        return only

    @property
    def input_shapes(self) -> list[Shape]:
        return [blob.shape for blob in self.inputs]

    @property
    def origins(self) -> list[Origin]:
        return list(dict.fromkeys([self.origin, *self.absorbed]))

    @property
    def macs(self) -> int:
        return self.op.macs(*self.input_shapes)

    def bounds(self, found: Mapping[Blob, Bounds]) -> dict[Blob, Bounds]:
        """Give the range of each output, from the ranges that were found for the inputs."""
        bounds = self.op.bounds(*(found[blob] for blob in self.inputs), shapes=self.input_shapes)
        if isinstance(bounds, list):
            return dict(zip(self.outputs, bounds, strict=True))
        return dict.fromkeys(self.outputs, bounds)


@dataclass(eq=False)
class Layer:
    """One node, as it stands in the file."""

    node: Node
    bottoms: list[Blob]
    in_place: bool = False
    weights_of: Node | None = None
    """If several layers share one copy of their weights, the node that holds it."""

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def type(self) -> str:
        return self.node.op.type

    @property
    def tops(self) -> list[Blob]:
        return self.node.outputs

    @property
    def origin(self) -> Origin:
        return self.node.origin

    @property
    def holds_weights(self) -> bool:
        return self.weights_of in (None, self.node)
