"""Runs the saved files, and tells which of their blobs stands for which of the graph's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from torch import Tensor

from caffe_proto import Array

from ..data.preprocess import Preprocess
from ..diagnostics import VerificationError
from ..ir import Blob, Graph, Shape
from ..runtimes import Blobs, Runtime
from ..runtimes.builtin import BuiltIn
from ..runtimes.runtime import same_order
from .comparison import as_array, relative_error
from .reference import Reference
from .sides import net_inputs, with_rank_of


class Pass:
    """The blobs of one pass. It runs only as far as it is asked, so that few are held at once."""

    def __init__(self, stream: Iterator[tuple[str, Array]]) -> None:
        self._stream = stream
        self._ready: Blobs = {}
        self._failure: Exception | None = None

    def take(self, name: str) -> Array | None:
        """None if the runtime does not give this blob. It never raises inside the model's code."""
        try:
            while name not in self._ready and (item := next(self._stream, None)):
                self._ready[item[0]] = item[1]
        except Exception as error:
            self._failure = error
        return self._ready.pop(name, None)

    def rest(self) -> Blobs:
        """Run to the end, and give the blobs that were not taken."""
        if self._failure:
            raise self._failure
        return self._ready | dict(self._stream)


class SavedNet:
    """The files in a runtime. They may be another exporter's, with other names and layers."""

    def __init__(
        self, runtime: Runtime, graph: Graph, preprocess: Preprocess | None, free_axes: bool
    ) -> None:
        """With ``free_axes`` a blob may gain or lose axes of size 1, as on a chip."""
        self.runtime, self.graph = runtime, graph
        self._preprocess, self._free_axes = preprocess, free_axes
        self._net = net = runtime.files.structure
        layers = {(layer.name, *layer.top) for layer in net.message.layer}
        self.has_same_layers = all(
            (node.name, *(blob.name for blob in node.outputs)) in layers for node in graph.nodes
        )
        names = [blob.name for blob in graph.outputs]
        tops = {top for layer in net.message.layer for top in layer.top}
        self._paired = tops.issuperset(names)
        self._output_names = names if self._paired else net.outputs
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

    def run(self, reference: Reference, inner: Mapping[Blob, str]) -> Pass:
        """One pass on the reference's sample, for the outputs and these inner blobs."""
        inputs, wanted = self.feed(reference.sample), [*inner.values(), *self._output_names]
        if isinstance(self.runtime, BuiltIn) and self._paired:
            return Pass(self.runtime.stream(inputs, wanted))
        got = self.runtime.run(inputs, wanted)
        if not self._paired:
            self._pair_outputs(got, reference.outputs)
        return Pass((name, got.pop(name)) for name in list(got))

    def feed(self, sample: Sequence[Tensor]) -> Blobs:
        fed = dict(zip(self._input_names(), net_inputs(sample, self._preprocess), strict=True))
        if self._free_axes:
            fed = {name: with_rank_of(x, self._net.inputs[name]) for name, x in fed.items()}
        return {name: as_array(x) for name, x in fed.items()}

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
        self._output_names, self._paired = [names[chosen[n]] for n in places], True
        if self._output_names != names:
            self.warnings.append(
                "The files write their outputs in another order. In the model's order they are "
                f"{', '.join(map(repr, self._output_names))}."
            )
