"""Blobs that a device wrote, as a folder of ``.npy`` files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from caffe_proto import Array

from ..diagnostics.errors import VerificationError
from .runtime import Blobs, Files, Runtime


class Dumps(Runtime):
    """A file is named after its blob, or after the last layer that writes it."""

    name = "dumps"

    def __init__(self, files: Files, folder: Path) -> None:
        super().__init__(files)
        paths = {path.name.removesuffix(".npy"): path for path in sorted(folder.glob("*.npy"))}
        net = files.structure
        writers = {layer.top[0]: layer.name for layer in net.message.layer if layer.top}
        self._paths = {}
        for blob in [*net.inputs, *(top for layer in net.message.layer for top in layer.top)]:
            names = blob, writers.get(blob, blob)
            spellings = [*names, *(re.sub(r"\W", "_", name) for name in names)]
            if found := [paths[spelling] for spelling in spellings if spelling in paths]:
                self._paths[blob] = found[0]
        self.unmatched = [path.name for path in paths.values() if path not in self._paths.values()]
        if not self._paths.keys() - net.inputs.keys():
            raise VerificationError(
                f"{folder} holds no .npy file named after a blob or a layer, "
                f"such as {net.outputs[0]}.npy."
            )

    def run(self, inputs: Blobs, wanted: Sequence[str]) -> Blobs:
        """Only the blobs that were dumped."""
        return {name: _load(self._paths[name]) for name in wanted if name in self._paths}


def _load(path: Path) -> Array:
    try:
        return np.load(path, allow_pickle=False).astype(np.float32)
    except (OSError, ValueError, EOFError, AttributeError) as error:
        raise VerificationError(f"{path} is not a whole .npy file of numbers: {error}") from None
