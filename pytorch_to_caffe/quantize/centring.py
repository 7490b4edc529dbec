"""Shifts channels so that each lies around zero, and uses both halves of a signed range."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch import Tensor

from ..ir import Blob, Node, ops
from .linear import Linear
from .transfers import Nets


class Shiftable(NamedTuple):
    """The blobs of one value, if the layers on both sides can take up a shift in their biases.

    Where the host writes or reads the value, that is left to the host.
    """

    blobs: Sequence[Blob]
    writer: Node | None
    readers: Sequence[Node]

    def lower(self, amounts: Tensor) -> None:
        """Subtract a number from each channel. The nets' outputs stay the same."""
        if self.writer and (layer := Linear.of(self.writer)):
            self.writer.op = layer.with_added_bias(-amounts)
        for node in self.readers:
            if layer := Linear.of(node):
                by_group = amounts.reshape(layer.groups, -1, 1)
                node.op = layer.with_added_bias(layer.by_channel.sum(3).double() @ by_group)


def shiftable(nets: Nets) -> Iterator[Shiftable]:
    writers, readers = nets.graph.writers(), nets.graph.readers()
    ports = {blob for blobs in nets.ports.values() for blob in blobs}
    inner = ([blob] for blob in writers if blob not in ports)
    for blobs in (*nets.ports.values(), *inner):
        writer, reading = writers.get(blobs[0]), [n for blob in blobs for n in readers[blob]]
        is_free = nets.pinned.isdisjoint(blobs) and (writer is None or Linear.fitted(writer))
        if is_free and all(map(_takes_shift, reading)):
            yield Shiftable(blobs, writer, reading)


def _takes_shift(node: Node) -> bool:
    """Zeros that a layer adds, as padding or between its inputs, would not be shifted."""
    is_padded = isinstance(node.op, ops.Sliding) and any(node.op.window.pad)
    return bool(Linear.fitted(node)) and not (is_padded or isinstance(node.op, ops.Deconvolution))
