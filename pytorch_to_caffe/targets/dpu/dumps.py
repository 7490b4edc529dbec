"""Reads the blobs that Xilinx's quantizer and a board dump."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from caffe_proto import Array

from ...diagnostics import VerificationError
from ...runtimes import Blobs, Dumps, Files
from ...runtimes.builtin import BuiltIn
from .steps import likeliest_position, read_positions, read_steps, real_values

_BOARD_FILE = re.compile(r"\d+\.(\w+)\.bin")


def file_stem(layer: str) -> str:
    """The name under which the quantizer dumps a layer's first top."""
    return layer.replace("/", "_")


def read_text_dump(path: Path) -> Array:
    """Read a line ``shape: N C H W``, and then one real value on each line."""
    try:
        header, _, body = path.read_text(encoding="utf-8-sig").partition("\n")
        shape = [int(size) for size in header.removeprefix("shape:").split()]
        return np.array(body.split(), dtype=np.float32).reshape(shape)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise VerificationError(f"{path} is not a whole dump: {reason}. Copy it again.") from None


class _XilinxDumps(Dumps):
    """Knows under which layer's name a blob is dumped, once the quantizer has folded the net."""

    def __init__(self, files: Files, folder: Path) -> None:
        self._layers = _dumping_layers(files)
        self._layer_names = {layer.name for layer in files.structure.message.layer}
        super().__init__(files, folder)

    def present(self) -> Iterable[Path]:
        """Leave out what the quantizer also dumps: weights, and copies of a blob that was used."""
        used = (blob for blob, path in self.paths.items() if path in self.used)
        others = {name for blob in used for name in self.names_for(blob, "")}
        stems = map(file_stem, self._layer_names)
        others |= {f"{stem}_{part}" for stem in stems for part in ("weight", "weights", "bias")}
        folders = {path.parent for path in self.used}
        for path in super().present():
            is_other = path.stem in others or re.fullmatch(r".*_\d+_split", path.stem)
            if not (is_other and path.parent in folders):
                yield path

    def names_for(self, blob: str, layer: str) -> list[str]:
        if blob not in self._layers:
            return []
        own = [] if blob in self._layer_names else [blob]
        return [file_stem(name) for name in (f"{blob}_fixed", *self._layers[blob], *own)]


class TextDumps(_XilinxDumps):
    """Real values from the quantizer, with ``DECENT_DEBUG`` set to 2 or 3."""

    @classmethod
    def files_in(cls, folder: Path) -> dict[str, Path]:
        return {path.stem: path for path in _quantizer_files(folder, "txt") if _has_shape(path)}

    def read(self, blob: str, path: Path) -> Array:
        return read_text_dump(path)


class StepDumps(_XilinxDumps):
    """INT8 steps from the quantizer, with ``DECENT_DEBUG`` set to 4 or 5.

    The files hold neither a shape nor a position, so the float net is run to give them meaning.
    """

    unreadable_ranks: ClassVar[tuple[int, ...]] = (3,)  # the quantizer writes only a part of these

    @classmethod
    def files_in(cls, folder: Path) -> dict[str, Path]:
        paths = _quantizer_files(folder, "bin")
        return {path.stem: path for path in paths if not _BOARD_FILE.fullmatch(path.name)}

    def run(self, inputs: Blobs, wanted: Sequence[str]) -> Blobs:
        # What a Softmax writes has no position, so its steps mean nothing.
        unrounded = _downstream_of({"Softmax"}, self.files)
        dumped = [blob for blob in wanted if blob in self.paths and blob not in unrounded]
        floats = BuiltIn(self.files).run(inputs, dumped)
        known, blobs = self._positions(), {}
        for blob, exact in floats.items():
            if exact.ndim not in self.unreadable_ranks:
                steps = self._steps(blob, exact.shape)
                position = known[blob] if blob in known else likeliest_position(steps, exact)
                blobs[blob] = real_values(steps, position, exact)
        if guessed := [blob for blob in blobs if blob not in known]:
            self.notes.append(
                f"The positions of {len(guessed)} blobs, such as {guessed[0]!r}, were chosen to "
                "fit the float values, which would hide a wrong power of two. Put the quantizer's "
                f"quantize_info.txt into {self.folder} to use its own."
            )
        return blobs

    def _steps(self, blob: str, shape: tuple[int, ...]) -> Array:
        steps = self._bytes(blob, shape)
        if len(shape) != 4 or not self._is_channels_last(blob):
            return steps.reshape(shape)
        return np.moveaxis(steps.reshape(shape[0], *shape[2:], shape[1]), 3, 1)

    def _bytes(self, blob: str, shape: tuple[int, ...]) -> Array:
        self.used.add(self.paths[blob])
        return read_steps(self.paths[blob], blob, shape)

    def _is_channels_last(self, blob: str) -> bool:
        return True

    def _positions(self) -> dict[str, int]:
        """The positions that the quantizer wrote down, by blob."""
        places = [self.folder, self.folder / "quantize_results"]
        if self.folder.name == "dump_gpu":
            places.append(self.folder.parent / "quantize_results")
        path = next(filter(Path.is_file, (place / "quantize_info.txt" for place in places)), None)
        rows = read_positions(path) if path else {}
        # A row has a position for each bottom, and then the top's. A rounding node has one bottom.
        bottoms = {layer.name: len(layer.bottom) for layer in self.files.structure.message.layer}
        found = {}
        for blob, layers in self._layers.items():
            for layer in (*layers, f"{blob}_fixed"):
                if len(row := rows.get(layer, [])) > bottoms.get(layer, 1):
                    found[blob] = row[bottoms.get(layer, 1)]
        return found


class BoardDumps(StepDumps):
    """INT8 steps from a board, with ``XLNX_ENABLE_DUMP=1``. Each sample has its own file."""

    unreadable_ranks = ()

    @classmethod
    def files_in(cls, folder: Path) -> dict[str, Path]:
        # The user may name any level of dump/SUBGRAPH/{input,internal,output}/.
        paths = (
            path for depth in range(4) for path in sorted(folder.glob("*/" * depth + "0.*.bin"))
        )
        return {name[1]: path for path in paths if (name := _BOARD_FILE.fullmatch(path.name))}

    def names_for(self, blob: str, layer: str) -> list[str]:
        names = super().names_for(blob, layer)
        return [re.sub(r"\W", "_", name, flags=re.ASCII) for name in names]

    def _bytes(self, blob: str, shape: tuple[int, ...]) -> Array:
        first = self.paths[blob]
        paths = [first.with_name(f"{n}{first.name[1:]}") for n in range(shape[0])]
        self.used.update(paths)
        return np.concatenate([read_steps(path, blob, shape[1:]) for path in paths])

    def _is_channels_last(self, blob: str) -> bool:
        return blob not in in_caffes_order(self.files)


def _quantizer_files(folder: Path, ending: str) -> list[Path]:
    return sorted(folder.glob(f"dump_gpu/*.{ending}")) or sorted(folder.glob(f"*.{ending}"))


def _has_shape(path: Path) -> bool:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(6) == "shape:"
    except (OSError, ValueError):
        return False


def _dumping_layers(files: Files) -> dict[str, list[str]]:
    """For each blob, the layers whose dumps hold it. In-place layers all show the final value."""
    found: dict[str, list[str]] = {name: [name] for name in files.structure.inputs}
    kinds: dict[str, str] = {}
    pair = ("Scale", "BatchNorm")
    for layer in files.structure.message.layer:
        for number, top in enumerate(layer.top):
            names = found.setdefault(top, [])
            source = layer.bottom[0] if layer.bottom else top
            is_folded = layer.type == "BatchNorm" or (layer.type, kinds.get(source)) == pair
            if is_folded and source != top:  # the layer before it now writes this blob
                names += found.pop(source, [])
            names += [] if number else [layer.name]
            kinds[top] = layer.type
    return found


def in_caffes_order(files: Files) -> set[str]:
    """The blobs that the compiler leaves in Caffe's order. It lays other maps out as NHWC."""
    return _downstream_of({"Permute", "Flatten"}, files)


def _downstream_of(kinds: set[str], files: Files) -> set[str]:
    """The tops of such layers, and what is made of them before the next InnerProduct."""
    blobs: set[str] = set()
    for layer in files.structure.message.layer:
        inherits = layer.type != "InnerProduct" and blobs.intersection(layer.bottom)
        if inherits or layer.type in kinds:
            blobs.update(layer.top)
    return blobs
