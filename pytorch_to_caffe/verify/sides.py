"""The model and a graph, each as a side that the saved files can be compared with."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from ..data.preprocess import Preprocess
from ..frontend.capture import Program, Symbol
from ..ir import Blob, Graph, Hook, Node, Shape
from .samples import resized

Observer = Callable[[Blob, Tensor], None]


class Side(Protocol):
    """Both methods take a sample as the model sees it."""

    def run(self, sample: Sequence[Tensor]) -> list[Tensor]:
        """Compute the outputs."""

    def watch(self, sample: Sequence[Tensor], blobs: Collection[Blob], observe: Observer) -> None:
        """Show the tensor that each of these blobs stands for, as it is computed."""


@dataclass(frozen=True)
class ModelSide:
    program: Program

    def run(self, sample: Sequence[Tensor]) -> list[Tensor]:
        return self.program.run(sample)

    def watch(self, sample: Sequence[Tensor], blobs: Collection[Blob], observe: Observer) -> None:
        by_symbol: dict[int | None, list[Blob]] = {}
        for blob in blobs:
            by_symbol.setdefault(blob.symbol, []).append(blob)

        def on_symbol(symbol: Symbol, tensor: Tensor) -> None:
            for blob in by_symbol.get(symbol.index, ()):
                observe(blob, tensor)

        with self.program.captured(sample, on_symbol):
            pass


@dataclass(frozen=True)
class GraphSide:
    graph: Graph
    preprocess: Preprocess | None

    def run(self, sample: Sequence[Tensor]) -> list[Tensor]:
        if self._fits(sample):
            return self._run(sample)
        # A graph has the example's shapes, so another batch goes through it in parts.
        size, rows = self.graph.inputs[0].shape[0], len(sample[0])
        parts = [resized([x[start:] for x in sample], size) for start in range(0, rows, size)]
        outputs = [self._run(part) for part in parts]
        return [torch.cat(pieces)[:rows] for pieces in zip(*outputs, strict=True)]

    def watch(self, sample: Sequence[Tensor], blobs: Collection[Blob], observe: Observer) -> None:
        def hook(node: Node, inputs: list[Tensor]) -> list[Tensor]:
            results = node.op.outputs(*inputs)
            for blob, tensor in zip(node.outputs, results, strict=True):
                if blob in blobs:
                    observe(blob, tensor)
            return results

        if self._fits(sample):
            self._run(sample, hook)

    def _run(self, sample: Sequence[Tensor], hook: Hook | None = None) -> list[Tensor]:
        pairs = zip(net_inputs(sample, self.preprocess), self.graph.inputs, strict=True)
        return self.graph.run(*(with_rank_of(x, blob.shape) for x, blob in pairs), hook=hook)

    def _fits(self, sample: Sequence[Tensor]) -> bool:
        return sample[0].numel() == math.prod(self.graph.inputs[0].shape)


def net_inputs(sample: Sequence[Tensor], preprocess: Preprocess | None) -> list[Tensor]:
    """What to feed the net, so that the model inside it sees this sample."""
    return [preprocess.pixels_for(sample[0]) if preprocess else sample[0], *sample[1:]]


def with_rank_of(x: Tensor, shape: Shape) -> Tensor:
    """Add the axes of size 1 that a chip's input has gained. Any other misfit is left to show."""
    gained = x.ndim != len(shape) and x.numel() % math.prod(shape[1:]) == 0
    return x.reshape(-1, *shape[1:]) if gained else x
