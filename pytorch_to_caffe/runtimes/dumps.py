"""Blobs that a device wrote, as a folder with one file for each."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from caffe_proto import Array

from ..diagnostics import VerificationError
from .runtime import Blobs, Files, Runtime, same_order


class Dumps(Runtime):
    """Reads ``.npy`` files. For a vendor's format, a subclass overrides ``files_in`` and ``read``.

    A file is named after its blob, or after the last layer that writes it.
    """

    name = "dumps"
    resizes = False

    def __init__(self, files: Files, folder: Path) -> None:
        super().__init__(files)
        self.folder = folder
        paths, net = self.files_in(folder), files.structure
        writers = {layer.top[0]: layer.name for layer in net.message.layer if layer.top}
        self.paths: dict[str, Path] = {}
        """The file of each blob that was dumped."""
        for blob in [*net.inputs, *(top for layer in net.message.layer for top in layer.top)]:
            names = self.names_for(blob, writers.get(blob, blob))
            if found := [paths[name] for name in names if name in paths]:
                self.paths[blob] = found[0]
        self.unmatched = [path.name for path in paths.values() if path not in self.paths.values()]
        if not self.paths.keys() - net.inputs.keys():
            kind = next((path.suffix for path in paths.values()), ".npy")
            raise VerificationError(
                f"{folder} holds no {kind} file named after a blob or a layer, "
                f"such as {net.outputs[0]}{kind}."
            )

    @classmethod
    def files_in(cls, folder: Path) -> dict[str, Path]:
        """The files of this format, by the name in each. Empty if the folder has another format."""
        return {path.name.removesuffix(".npy"): path for path in sorted(folder.glob("*.npy"))}

    def names_for(self, blob: str, layer: str) -> list[str]:
        """The names that a blob's file may have, the likeliest first."""
        return [blob, layer, *(re.sub(r"\W", "_", name) for name in (blob, layer))]

    def read(self, blob: str, path: Path) -> Array:
        """One file as real values, not as quantised steps."""
        try:
            return np.load(path, allow_pickle=False).astype(np.float32)
        except (OSError, ValueError, EOFError, AttributeError) as error:
            raise VerificationError(
                f"{path} is not a whole .npy file of numbers: {error}"
            ) from None

    def run(self, inputs: Blobs, wanted: Sequence[str]) -> Blobs:
        """Only the blobs that were dumped."""
        return {name: self.read(name, self.paths[name]) for name in wanted if name in self.paths}

    def arranged(self, blob: Array, shape: tuple[int, ...]) -> Array:
        """Devices dump flat or channels-last arrays."""
        if len(shape) == 4 and blob.shape[-3:] == (*shape[2:], shape[1]) != shape[1:]:
            blob = np.moveaxis(blob, -1, -3)
        fits = same_order(blob, shape) or blob.shape == (math.prod(shape),)
        return blob.reshape(shape) if fits else blob
