"""A runtime that is another program's, and runs in a worker process."""

from __future__ import annotations

import bisect
import functools
import os
import sys
import tempfile
import uuid
import weakref
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from caffe_proto import Net, write_net

from .process import WorkerProcess
from .runtime import Blobs, Files, RunError, Runtime

_IN_USE: weakref.WeakValueDictionary[str, External] = weakref.WeakValueDictionary()
"""A worker keeps the nets of these loaded, so that those of a deployment can take turns."""


@functools.cache
def _worker(python: str, script: Path, process: int) -> WorkerProcess:
    return WorkerProcess(python, script)


class External(Runtime):
    script: ClassVar[Path]
    """What the worker runs: see ``worker.py``."""
    cpu_seconds: ClassVar[float] = 0
    """After how much processor time for one request the tool counts as stuck. 0 means never."""

    def __init__(self, files: Files, **settings: Any) -> None:
        """The settings go to the script's ``load``, so they must suit JSON."""
        super().__init__(files)
        self.settings = settings
        self.seconds = 0.0
        """How long the last pass took in the worker."""
        self._python = str(self.environment.python) if self.environment else sys.executable
        self._key = uuid.uuid4().hex
        _IN_USE[self._key] = self

    def run(self, inputs: Blobs, wanted: Sequence[str]) -> Blobs:
        return self.ask(inputs, wanted)

    def fed(self, net: Net, inputs: Blobs) -> Blobs:
        """The inputs that the worker gets, in the net's order."""
        return {name: inputs[name] for name in net.inputs if name in inputs} | inputs

    def ask(
        self,
        inputs: Blobs,
        wanted: Sequence[str],
        variant: Any = None,
        files: Files | None = None,
        **settings: Any,
    ) -> Blobs:
        """One pass in the worker. A variant is loaded once, with its own files and settings."""
        files = files or self.files
        load = {"net": self._key, "variant": variant, "settings": self.settings | settings}
        reply, blobs = self._send(files, load, inputs, wanted)
        if "error" in reply:
            layer = self._layer_to_blame(files, load, inputs, reply["error"])
            raise RunError(self.name, reply["error"].strip(), layer)
        self.seconds = reply["seconds"]
        return blobs

    def _send(
        self, files: Files, load: dict[str, Any], inputs: Blobs, wanted: Sequence[str]
    ) -> tuple[dict[str, Any], Blobs]:
        net = files.structure
        layers = net.message.layer
        writers = {top: (layer.name, n) for layer in layers for n, top in enumerate(layer.top)}
        request = {
            **load,
            "in_use": list(_IN_USE),
            "cpu_seconds": self.cpu_seconds,
            "files": [str(Path(path).resolve()) for path in (files.prototxt, files.caffemodel)],
            "wanted": [(name, *writers.get(name, ("", 0))) for name in wanted],
        }
        return _worker(self._python, self.script, os.getpid()).ask(request, self.fed(net, inputs))

    def _layer_to_blame(
        self, whole: Files, load: dict[str, Any], inputs: Blobs, error: str
    ) -> str | None:
        """The last layer of the shortest start of the net that fails in the same way.

        This needs no help from the tool, so it also explains a crash that leaves no message.
        """
        net = whole.read()
        layers = list(net.message.layer)

        def fails(end: int) -> bool:
            message = type(net.message)()
            message.CopyFrom(net.message)
            del message.layer[end + 1 :]
            names = {layer.name for layer in message.layer}
            start = Net(message, {name: net.weights[name] for name in names & net.weights.keys()})
            with tempfile.TemporaryDirectory() as folder:
                paths = Path(folder, "net.prototxt"), Path(folder, "net.caffemodel")
                write_net(start, *paths)
                files = replace(whole, prototxt=paths[0], caffemodel=paths[1])
                fed = {name: inputs[name] for name in inputs if name in start.inputs}
                reply, _ = self._send(files, load | {"net": folder}, fed, start.outputs)
            return reply.get("error") == error

        ends = [n for n, layer in enumerate(layers) if layer.type != "Input"]
        first = bisect.bisect_left(ends, True, key=fails)
        return layers[ends[first]].name if first < len(ends) else None
