"""The model and a graph, each as a side that the saved files can be compared with."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from ..data.meaning import Meanings, net_inputs
from ..diagnostics import Origin
from ..frontend.capture import Program, Symbol
from ..ir import Blob, Graph, Hook, Node

Observer = Callable[[Blob, Tensor], None]


class Side(Protocol):
    """Both methods take a sample as the model sees it."""

    def run(self, sample: Sequence[Tensor]) -> list[Tensor]:
        """Compute the outputs."""

    def watch(self, sample: Sequence[Tensor], blobs: Collection[Blob], observe: Observer) -> None:
        """Show the tensor that each of these blobs stands for, as it is computed."""


@dataclass(frozen=True)
class Model:
    """What a Plan stands for: the user's model, a part of it, or what a folder keeps of it."""

    side: Side
    example: Callable[[], Sequence[Tensor]]
    batch_fixed_by: Callable[[], Origin | None] = lambda: None
    """Asked only when it matters, since the evidence takes passes of the model."""
    program: Program | None = None

    @classmethod
    def of(cls, program: Program) -> Model:
        side = ProgramSide(program)
        return cls(side, lambda: program.example.tensors, program.batch_fixed_by, program)


@dataclass(frozen=True)
class ProgramSide:
    program: Program

    def run(self, sample: Sequence[Tensor]) -> list[Tensor]:
        return self.program.run(sample)

    def watch(self, sample: Sequence[Tensor], blobs: Collection[Blob], observe: Observer) -> None:
        by_symbol = _by_symbol(blobs)

        def on_symbol(symbol: Symbol, tensor: Tensor) -> None:
            for blob in by_symbol[symbol.index]:
                observe(blob, tensor)

        with self.program.captured(sample, on_symbol):
            pass


@dataclass(frozen=True)
class GraphSide:
    graph: Graph
    preprocess: Meanings | None = None

    def run(self, sample: Sequence[Tensor]) -> list[Tensor]:
        if self._fits(sample):
            return self._run(sample)
        # A graph has the example's shapes, so another batch goes through it in parts.
        size, rows = self.graph.inputs[0].shape[0], len(sample[0])
        parts = [resized([x[start:] for x in sample], size) for start in range(0, rows, size)]
        outputs = [self._run(part) for part in parts]
        return [torch.cat(pieces)[:rows] for pieces in zip(*outputs, strict=True)]

    def watch(self, sample: Sequence[Tensor], blobs: Collection[Blob], observe: Observer) -> None:
        """The blobs are this graph's own, or those of a net that was made from it."""
        twins = _by_symbol(set(blobs).difference(self.graph.blobs()))

        def hook(node: Node, inputs: list[Tensor]) -> list[Tensor]:
            results = node.op.outputs(*inputs)
            for own, tensor in zip(node.outputs, results, strict=True):
                for blob in [own] if own in blobs else twins.pop(own.symbol, ()):
                    observe(blob, tensor)
            return results

        if self._fits(sample):
            self._run(sample, hook)

    def _run(self, sample: Sequence[Tensor], hook: Hook | None = None) -> list[Tensor]:
        return self.graph.run(*net_inputs(sample, self.preprocess), hook=hook)

    def _fits(self, sample: Sequence[Tensor]) -> bool:
        return sample[0].numel() == math.prod(self.graph.inputs[0].shape)


def resized(sample: Sequence[Tensor], rows: int) -> list[Tensor]:
    """Give the first rows of each tensor, repeated if they are too few."""
    return [x[torch.arange(rows) % len(x)] for x in sample]


def _by_symbol(blobs: Collection[Blob]) -> defaultdict[int | None, list[Blob]]:
    found = defaultdict[int | None, list[Blob]](list)
    for blob in blobs:
        found[blob.symbol].append(blob)
    return found
