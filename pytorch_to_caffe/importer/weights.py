"""Finds each layer's stored weights, and gives them to its module."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from caffe_proto import Array, Block, FormatError, read_weights

from .entries import Entry
from .layers import Layer

Stored = dict[str, list[Array]]


def read_stored(path: Path) -> Stored:
    """Read a caffemodel, or the HDF5 file that a solver can write in its place."""
    if path.suffix != ".h5":
        return read_weights(path)
    try:
        import h5py
    except ImportError:
        raise FormatError(f"{path} needs h5py. Run: pip install 'pytorch_to_caffe[hdf5]'") from None
    found: dict[str, dict[int, Array]] = {}

    def visit(name: str, item: object) -> None:
        layer, _, number = name.removeprefix("data/").rpartition("/")
        if name.startswith("data/") and number.isdecimal() and isinstance(item, h5py.Dataset):
            found.setdefault(layer, {})[int(number)] = np.asarray(item, np.float32)

    with h5py.File(path) as file:
        file.visititems(visit)
    return {layer: [blobs[n] for n in sorted(blobs)] for layer, blobs in found.items()}


def written_out(entry: Entry) -> list[Array]:
    """Give the weights that stand in the prototxt itself."""
    arrays = []
    for blob in entry.fields.every("blobs", Block):
        old = [blob.one(name, int, 0) for name in ("num", "channels", "height", "width")]
        shape = old if "num" in blob else blob.block("shape").every("dim", int)
        numbers = np.array(blob.every("data", float), np.float32)
        if min(shape, default=0) < 0 or numbers.size != math.prod(shape):
            raise FormatError(f"a blob of {entry.name!r} does not hold what its shape says")
        arrays.append(numbers.reshape(shape))
    return arrays


class Weights:
    """Hands out the weights. Layers that share one by name get the same tensor."""

    def __init__(self, stored: Stored, entries: Sequence[Entry]) -> None:
        self._stored = stored
        names = {e.name: e.shared_names for e in entries if any(e.shared_names)}
        # As in Caffe, the last layer that stores a shared weight decides its values.
        pairs = (zip(names.get(layer, []), blobs, strict=False) for layer, blobs in stored.items())
        self._shared = {name: blob for found in pairs for name, blob in found if name}
        self._tensors: dict[tuple[str, tuple[int, ...]], Tensor] = {}
        self._served: set[str] = set()

    def give(self, entry: Entry, layer: Layer) -> None:
        if not any(shape is not None for shape in layer.weight_shapes(0).values()):
            blobs = []  # another layer of the same name may have some
        elif entry.name in self._served:
            raise FormatError("another layer has its name, and Caffe finds weights by name")
        else:
            self._served.add(entry.name)
            blobs = self._blobs(entry)
        names = iter(entry.shared_names)
        for slot, array in layer.fitted(blobs).items():
            tensor = None if array is None else self._tensor(array, next(names, ""), layer.learns)
            if isinstance(tensor, nn.Parameter):
                layer.register_parameter(slot, tensor)
            else:
                layer.register_buffer(slot, tensor)

    def _blobs(self, entry: Entry) -> list[Array]:
        blobs = dict(enumerate(self._stored.get(entry.name, [])))
        blobs |= {n: self._shared[s] for n, s in enumerate(entry.shared_names) if s in self._shared}
        if not blobs:
            raise FormatError("there are no weights for it")
        return [blobs[n] for n in sorted(blobs)]

    def _tensor(self, array: Array, name: str, learns: bool) -> Tensor:
        tensor = torch.from_numpy(array)
        tensor = nn.Parameter(tensor) if learns else tensor
        return self._tensors.setdefault((name, array.shape), tensor) if name else tensor
