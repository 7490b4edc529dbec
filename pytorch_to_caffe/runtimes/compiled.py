"""A runtime that compiles the net: for fixed shapes, and keeping only the outputs."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from caffe_proto import Net, write_net

from .external import External
from .runtime import Blobs, Files, RunError

_TAP = "_tapped"


class Compiled(External):
    resizes = False  # another batch size means another compilation
    cpu_seconds = 1800  # a compiler can loop for ever

    def run(self, inputs: Blobs, wanted: Sequence[str]) -> Blobs:
        """Reading inner blobs changes what is fused, so the outputs get their own pass."""
        net = self.files.structure
        inner = [name for name in wanted if name not in net.outputs]
        blobs = self._run_with_taps(inputs, []) if len(inner) < len(wanted) else {}
        if inner:
            tapped = self._run_with_taps(inputs, inner)
            blobs.update({name: tapped[name + _TAP] for name in inner if name + _TAP in tapped})
        if lost := [name for name in wanted if name in net.outputs and name not in blobs]:
            raise RunError(self.name, f"its converter removed the output {lost[0]!r}")
        return {name: blobs[name] for name in wanted if name in blobs}

    def _run_with_taps(self, inputs: Blobs, taps: Sequence[str]) -> Blobs:
        shapes = self.files.structure.inputs | {name: x.shape for name, x in inputs.items()}
        unchanged = not taps and shapes == self.files.structure.inputs
        files = self.files if unchanged else self._rewritten(shapes, taps)
        return self.ask(inputs, files.structure.outputs, [shapes, taps], files)

    def _rewritten(self, shapes: dict[str, tuple[int, ...]], taps: Sequence[str]) -> Files:
        """The net with other input shapes, and a copy of each tapped blob as one more output."""
        message = self.files.read(weights=False).message
        for layer in message.layer:
            if layer.type == "Input":
                del layer.input_param.shape[:]
                for top in layer.top:
                    layer.input_param.shape.add(dim=shapes[top])
        for blob in taps:
            copy = message.layer.add(name=blob + _TAP, type="ReLU", bottom=[blob])
            copy.top.append(copy.name)
            copy.relu_param.negative_slope = 1
        prototxt = Path(self._folder.name, "net.prototxt")
        write_net(Net(message, {}), prototxt)
        return replace(self.files, prototxt=prototxt)

    @functools.cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory()
