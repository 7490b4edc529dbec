"""Blobs that a device wrote, as a folder with one file for each."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from caffe_proto import Array

from ..diagnostics import VerificationError
from ..diagnostics.wording import listed
from .runtime import Blobs, Files, Runtime, same_order

_ENDINGS = {".npy", ".bin", ".hex", ".float"}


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
        layers = net.message.layer
        writers = {layer.top[0]: layer.name for layer in layers if layer.top}
        self.in_place = {top for layer in layers for top in layer.top if top in layer.bottom}
        """The blobs that a later layer overwrites."""
        self.paths: dict[str, Path] = {}
        """The file of each blob that was dumped."""
        for blob in [*net.inputs, *(top for layer in layers for top in layer.top)]:
            names = self.names_for(blob, writers.get(blob, blob))
            if found := [paths[name] for name in names if name in paths]:
                self.paths[blob] = found[0]
        self.used: set[Path] = set()
        """The files whose values have been given out. A reader that overrides ``run`` adds them."""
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

    def present(self) -> Iterable[Path]:
        """Find all that looks like a dump, in this format or in another."""
        own = {(path.parent, path.suffix) for path in self.files_in(self.folder).values()}
        paths = self.folder.rglob("*")
        return (p for p in paths if p.suffix in _ENDINGS or (p.parent, p.suffix) in own)

    def skipped(self) -> Iterator[str]:
        """Give a warning if some dumps have not been used, whatever the reason is."""
        if paths := sorted(set(self.present()) - self.used):
            names = (path.relative_to(self.folder).as_posix() for path in paths)
            yield f"These dumps were not compared: {listed(names, shown=20)}."

    def names_for(self, blob: str, layer: str) -> list[str]:
        """The names that a blob's file may have, the likeliest first.

        Where every layer is dumped, the blob's name holds its values before the in-place layers.
        """
        names = (layer, blob) if blob in self.in_place else (blob, layer)
        return [form for name in names for form in (name, re.sub(r"\W", "_", name))]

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
        paths = {name: self.paths[name] for name in wanted if name in self.paths}
        self.used.update(paths.values())
        return {name: self.read(name, path) for name, path in paths.items()}

    def arranged(self, blob: Array, shape: tuple[int, ...]) -> Array:
        """Devices dump flat or channels-last arrays."""
        if len(shape) == 4 and blob.shape[-3:] == (*shape[2:], shape[1]) != shape[1:]:
            blob = np.moveaxis(blob, -1, -3)
        fits = same_order(blob, shape) or blob.shape == (math.prod(shape),)
        return blob.reshape(shape) if fits else blob


def read_numbers(path: Path, parse: Callable[[list[str]], ArrayLike] = list) -> Array:
    """Read a text dump. ``parse`` turns its words into values, if they are not plain numbers."""
    try:
        return np.array(parse(path.read_text(encoding="utf-8-sig").split()), dtype=np.float32)
    except (OSError, ValueError, OverflowError) as error:
        reason = getattr(error, "strerror", None) or error
        raise VerificationError(f"{path} is not a whole dump: {reason}. Copy it again.") from None
