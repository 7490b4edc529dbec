"""Runs the saved files of a Plan: each net in a runtime and, in a deployment, ``host.py``."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence

from torch import Tensor

from caffe_proto import Array

from ..diagnostics import VerificationError
from ..ir import Blob, Plan, Shape
from ..runtimes import Blobs
from .comparison import Comparison, as_array, compare
from .hosts import Host
from .saved_net import SavedNet


class Pass:
    """The blobs of one pass. It runs only as far as it is asked, so that few are held at once."""

    def __init__(self, stream: Iterator[tuple[Blob, Array]]) -> None:
        self._stream = stream
        self._ready: dict[Blob, Array] = {}
        self._failure: Exception | None = None

    def take(self, blob: Blob) -> Array | None:
        """None if the runtime does not give this blob. It never raises inside the model's code."""
        try:
            while blob not in self._ready and (item := next(self._stream, None)):
                self._ready[item[0]] = item[1]
        except Exception as error:
            self._failure = error
        return self._ready.pop(blob, None)

    def rest(self) -> dict[Blob, Array]:
        """Run to the end, and give the blobs that were not taken."""
        if self._failure:
            raise self._failure
        return self._ready | dict(self._stream)


class SavedPlan:
    """The nets by their steps' names, and the host that drives them. An export has no host."""

    def __init__(self, plan: Plan, nets: Mapping[str, SavedNet], host: Host | None) -> None:
        self.plan, self.nets, self._host = plan, nets, host
        self.graph = plan.joined()
        self.outputs = [plan.blobs[name] for name in plan.outputs]
        self.net_of = {blob: net for net in nets.values() for blob in net.graph.blobs()}
        self._writers = self.graph.writers()
        self._steps = {step.name: step for step in plan.nets}

    @property
    def inner(self) -> dict[Blob, str]:
        """The other blobs that stand for a tensor of the model and can be read, and their names."""
        found = {blob: name for net in self.nets.values() for blob, name in net.inner.items()}
        for step in self.plan.nets:
            for name in set(self.plan.blobs).intersection([*step.reads, *step.writes]):
                if (blob := self.plan.blobs[name]).symbol is not None and blob not in self.outputs:
                    found[blob] = blob.name
        return found

    def run(
        self, sample: Sequence[Tensor], inner: Mapping[Blob, str], expected: Sequence[Array] = ()
    ) -> Pass:
        """Start one pass, for the outputs and these inner blobs."""
        inputs = list(map(as_array, self.plan.feed(sample)))
        if self._host is None:
            (net,) = self.nets.values()
            return Pass(net.stream(inputs, inner, expected))
        seen: dict[Blob, Array] = {}

        def forward(stem: str, blobs: Blobs) -> Blobs:
            outputs = self.forward(stem, blobs, inner, seen)
            for port in self._steps[stem].inputs:
                source = self.plan.blobs.get(port.value)
                if source and source in inner and source not in seen:
                    seen[source] = blobs[port.blob].reshape(source.shape).copy()
            return outputs

        outputs = self._host(forward, inputs)
        if len(outputs) != len(self.outputs):
            counts = f"{len(outputs)} outputs, not {len(self.outputs)}"
            raise VerificationError(f"The host's code gives {counts}.")
        return Pass(iter([*seen.items(), *zip(self.outputs, outputs, strict=True)]))

    def forward(
        self,
        stem: str,
        blobs: Blobs,
        inner: Mapping[Blob, str] | None = None,
        seen: dict[Blob, Array] | None = None,
    ) -> Blobs:
        """Run one net from its files. Any of the ``inner`` blobs that it has go into ``seen``."""
        net, step = self.nets[stem], self._steps[stem]
        own = {blob: name for blob, name in (inner or {}).items() if self.net_of.get(blob) is net}
        got = dict(net.stream([blobs[port.blob] for port in step.inputs], own))
        if missing := [blob.name for blob in step.graph.outputs if blob not in got]:
            raise VerificationError(f"{net.runtime.name} gives no blob {missing[0]!r} of {stem}.")
        if seen is not None:
            seen.update((blob, got[blob]) for blob in own if blob in got)
        return {blob.name: net.arranged(blob, got[blob], blob.shape) for blob in step.graph.outputs}

    def with_net(self, old: SavedNet, new: SavedNet) -> SavedPlan:
        other = copy.copy(self)
        other.nets = {stem: new if net is old else net for stem, net in self.nets.items()}
        other.net_of = {blob: new if net is old else net for blob, net in self.net_of.items()}
        return other

    def arranged(self, blob: Blob, got: Array, shape: Shape) -> Array:
        """Give a net's blob its tensor's shape. What the host returns has that shape already."""
        from_host = blob not in self.net_of or (self._host is not None and blob in self.outputs)
        return got if from_host else self.net_of[blob].arranged(blob, got, shape)

    def row(self, blob: Blob, got: Array, expected: Array) -> Comparison:
        node, labels = self._writers[blob], self.plan.labels
        name = labels[blob] if self._host else self.net_of[blob].outputs.get(blob, blob.name)
        return compare(name, labels[node], node.origin.module, got, expected)
