"""What one net of a deployment is held to: its part of the model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ..capture import Program, Symbol
from ..capture.example import Example
from ..capture.recorder import Observer
from ..diagnostics import Origin
from ..ir import Graph, Node


class PartProgram(Program):
    """Runs a part's graph, which knows no target, where an export would run the model."""

    def __init__(self, whole: Program, graph: Graph, inputs: Callable[[], list[Tensor]]) -> None:
        self.modules = whole.modules
        self._whole, self._graph, self._inputs = whole, graph, inputs

    @property
    def example(self) -> Example:  # type: ignore[override]
        """What the model's example has become where the part starts."""
        return Example(tuple(self._inputs()))

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        from ..verify.sides import GraphSide

        return GraphSide(self._graph, None).run(inputs)

    @contextmanager
    def captured(
        self,
        inputs: Sequence[Tensor] | None = None,
        observer: Observer | None = None,
        *_: Any,
        **__: Any,
    ) -> Iterator[Any]:
        def hook(node: Node, given: list[Tensor]) -> list[Tensor]:
            results = node.op.outputs(*given)
            for blob, result in zip(node.outputs, results, strict=True):
                if observer and blob.symbol is not None:
                    observer(Symbol(blob.symbol, blob.shape, torch.float32), result)
            return results

        if inputs and [x.shape for x in inputs] == [blob.shape for blob in self._graph.inputs]:
            self._graph.run(*inputs, hook=hook)
        yield None

    def batch_fixed_by(self) -> Origin | None:
        return self._whole.batch_fixed_by()
