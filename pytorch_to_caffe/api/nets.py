"""A deployment's nets as exports. Each is compared with its own part of the model."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..diagnostics import Origin
from ..frontend.capture import Program, Symbol
from ..frontend.capture.example import Example
from ..frontend.capture.recorder import Observer
from ..ir import Change, Graph, Node
from ..passes.partition import Part
from ..verify import Comparison
from ..verify.sides import GraphSide
from .folder.contents import Contents
from .result import Export


def net_exports(
    contents: Contents, parts: Mapping[str, Part], untuned: Mapping[str, Graph], program: Program
) -> Iterator[Export]:
    @functools.cache
    def examples() -> dict[str, list[Tensor]]:
        fed, in_graphs = {}, contents.forward()

        def forward(name: str, blobs: dict[str, Tensor]) -> Mapping[str, Tensor]:
            pairs = zip(blobs.values(), parts[name].graph.inputs, strict=True)
            fed[name] = [x.reshape(blob.shape) for x, blob in pairs]
            return in_graphs(name, blobs)

        contents.plan.run(forward, *contents.fed(program.example.tensors))
        return fed

    def example_of(name: str) -> list[Tensor]:
        return examples()[name]

    for name, (graph, attempt) in parts.items():
        if attempt:
            made = ", ".join(dict.fromkeys(one.name for one in attempt.substitutions))
            changes = [Change(made, graph)] if made else []
            changes += [Change("tune_int8", untuned[name])] if name in untuned else []
            yield Export(
                name=name,
                target=contents.target.name,
                kept_branches=[],
                substitutions=attempt.substitutions,
                warnings=[],
                _model_shapes=([b.shape for b in graph.inputs], [b.shape for b in graph.outputs]),
                _target=contents.target,
                _emitted=contents.nets[name],
                _changes=tuple(changes),
                _program=PartProgram(program, graph, functools.partial(example_of, name)),
                _preprocess=None,
            )


def first_divergence(
    nets: Sequence[Export],
    folder: Path,
    runtime: str,
    tolerance: float,
    name: str,
    inputs: list[Tensor],
) -> Comparison | None:
    """Find the first layer of a saved net that differs from its graph, on these inputs."""
    net = next(net for net in nets if net.name == name)
    shapes = net.model_inputs.values()
    return net.verify(
        runtime,
        samples=[tuple(x.reshape(shape) for x, shape in zip(inputs, shapes, strict=True))],
        tolerance=tolerance,
        max_change=math.inf,
        files=(folder / f"{name}.prototxt", folder / f"{name}.caffemodel"),
        check=False,
    ).first_divergence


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
