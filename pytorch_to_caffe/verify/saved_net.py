"""Runs one net's files, and tells which of their blobs stands for which of its graph's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from caffe_proto import Array

from ..diagnostics import VerificationError
from ..ir import Blob, Graph, Shape
from ..runtimes import Blobs, Runtime
from ..runtimes.builtin import BuiltIn
from ..runtimes.runtime import same_order
from .comparison import relative_error


class SavedNet:
    """The files in a runtime. They may be another exporter's, with other names and layers."""

    def __init__(self, runtime: Runtime, graph: Graph, free_axes: bool) -> None:
        """With ``free_axes`` a blob may gain or lose axes of size 1, as on a chip."""
        self.runtime, self.graph, self._free_axes = runtime, graph, free_axes
        self._net = net = runtime.files.structure
        layers = {(layer.name, *layer.top) for layer in net.message.layer}
        self.has_same_layers = all(
            (node.name, *(blob.name for blob in node.outputs)) in layers for node in graph.nodes
        )
        names = [blob.name for blob in graph.outputs]
        tops = {top for layer in net.message.layer for top in layer.top}
        self.is_paired = tops.issuperset(names)
        """Whether it is known which of the files' outputs is which of the graph's."""
        self._output_names = names if self.is_paired else net.outputs
        self.warnings: list[str] = []
        if len(self._output_names) != len(names) or len(net.inputs) != len(graph.inputs):
            raise VerificationError(
                f"The net has the inputs {list(net.inputs)} and the outputs {net.outputs}, where "
                f"the model has {len(graph.inputs)} and {len(names)}. It is another model's."
            )

    @property
    def outputs(self) -> dict[Blob, str]:
        return dict(zip(self.graph.outputs, self._output_names, strict=True))

    @property
    def inner(self) -> dict[Blob, str]:
        """The other blobs that stand for a tensor of the model, and can be read."""
        nodes = self.graph.nodes if self.has_same_layers else []
        # Of blobs that in-place layers give one name, only the last can be read.
        final = {blob.name: blob for node in nodes for blob in node.outputs}
        kept = (blob for blob in final.values() if blob not in self.graph.outputs)
        return {blob: blob.name for blob in kept if blob.symbol is not None}

    def stream(
        self, inputs: Sequence[Array], inner: Mapping[Blob, str], expected: Sequence[Array] = ()
    ) -> Iterator[tuple[Blob, Array]]:
        """Give the outputs and these inner blobs. ``expected`` pairs outputs of other names."""
        fed = dict(zip(self._input_names(), inputs, strict=True))
        if self._free_axes:
            fed = {name: _with_rank_of(x, self._net.inputs[name]) for name, x in fed.items()}
        wanted = [*inner.values(), *self._output_names]
        if isinstance(self.runtime, BuiltIn) and self.is_paired:
            arrays = self.runtime.stream(fed, wanted)
        else:
            got = self.runtime.run(fed, wanted)
            if not self.is_paired:
                self._pair_outputs(got, expected)
            arrays = ((name, got.pop(name)) for name in list(got))
        blobs = {name: blob for blob, name in {**inner, **self.outputs}.items()}
        return ((blobs[name], array) for name, array in arrays)

    def arranged(self, blob: Blob, got: Array, shape: Shape) -> Array:
        """A blob in the shape of its tensor, if the two differ only in ways that are allowed."""
        declared = self._free_axes and math.prod(blob.shape) == got.size
        got = self.runtime.arranged(got, blob.shape if declared else shape)
        lifted = len(shape) < got.ndim == 2  # some readers have no rank below 2
        return got.reshape(shape) if (self._free_axes or lifted) and same_order(got, shape) else got

    def _input_names(self) -> list[str]:
        """By name if the files have the same ones, else by shape, else in order."""
        names, left = [blob.name for blob in self.graph.inputs], dict(self._net.inputs)
        if left.keys() == set(names):
            return names
        found = []
        for blob in self.graph.inputs:
            found.append(min(left, key=lambda name: left[name][1:] != blob.shape[1:]))
            del left[found[-1]]
        return found

    def _pair_outputs(self, got: Blobs, expected: Sequence[Array]) -> None:
        """Pair the closest first. Among those that match equally well, the order decides."""
        names = self._output_names

        def cost(pair: tuple[int, int]) -> tuple[float, bool]:
            n, name = pair[0], names[pair[1]]
            error = math.inf
            if name in got and n < len(expected):
                values = self.arranged(self.graph.outputs[n], got[name], expected[n].shape)
                error = max(relative_error(values, expected[n]), self.runtime.tolerance)
            return error, pair[0] != pair[1]

        chosen: dict[int, int] = {}
        places = range(len(names))
        for n, place in sorted(((n, place) for n in places for place in places), key=cost):
            if n not in chosen and place not in chosen.values():
                chosen[n] = place
        self._output_names, self.is_paired = [names[chosen[n]] for n in places], True
        if self._output_names != names:
            self.warnings.append(
                "The files write their outputs in another order. In the model's order they are "
                f"{', '.join(map(repr, self._output_names))}."
            )


def _with_rank_of(x: Array, shape: Shape) -> Array:
    """Add the axes of size 1 that a chip's input has gained. Any other misfit is left to show."""
    gained = x.ndim != len(shape) and x.size % math.prod(shape[1:]) == 0
    return x.reshape(-1, *shape[1:]) if gained else x
