"""Reads the blobs that HiSilicon's mapper, its simulator and a board dump."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from caffe_proto import Array

from ...diagnostics import VerificationError
from ...runtimes import Blobs, Dumps, Files
from ...runtimes.builtin import BuiltIn
from ...runtimes.dumps import read_numbers

STEP = 1 / 4096  # a word has 12 bits after the point

# A name has a size for each axis but the batch.
_NAMED = re.compile(r"(.+_output\d+)((?:_\d+)*)(_\w+)?\.linear\.(hex|float)")
_NUMBERED = re.compile(r"seg(\d+)_layer(\d+)_output(\d+)(_\w+)?\.linear\.hex")


def read_values(path: Path) -> Array:
    """Read a file with one number on each line, or with one signed 32-bit word in hex."""
    return read_numbers(path, list if path.suffix == ".float" else _from_hex)


def _from_hex(words: list[str]) -> Array:
    steps = b"".join(int(word, 16).to_bytes(4, "big") for word in words)
    return np.frombuffer(steps, ">i4") * STEP


class NamedDumps(Dumps):
    """Files such as ``conv1_output0_64_56_56_quant.linear.hex``, from the mapper or from Caffe."""

    def __init__(self, files: Files, folder: Path) -> None:
        # An in-place layer has no file: its result is under the name of the layer before it.
        self._writers: defaultdict[str, list[str]] = defaultdict(list)
        for layer in files.structure.message.layer:
            for number, top in enumerate(layer.top):
                self._writers[top].insert(0, f"{layer.name}_output{number}")
        super().__init__(files, folder)

    @classmethod
    def files_in(cls, folder: Path) -> dict[str, Path]:
        paths = [*folder.glob("*.linear.*"), *folder.glob("mapper_quant/*.linear.*")]
        paths = [path for path in paths if not _NUMBERED.fullmatch(path.name)]
        # Where a blob has both, the chip's words replace Caffe's floats.
        paths.sort(key=lambda path: (path.suffix == ".hex", path.name))
        return {name[1]: path for path in paths if (name := _NAMED.fullmatch(path.name))}

    def names_for(self, blob: str, layer: str) -> list[str]:
        names = [*self._writers[blob], f"{blob}_output0"]
        return [*names, *(re.sub(marks, "_", name) for marks in (r"[/-]", r"\W") for name in names)]

    def read(self, blob: str, path: Path) -> Array:
        values, name = read_values(path), _NAMED.fullmatch(path.name)
        size = math.prod(map(int, name[2].split("_")[1:])) if name else 0
        if not size or not values.size or values.size % size:
            raise VerificationError(
                f"{path} holds {values.size} values, and its name says {size}. Copy it again."
            )
        return values


class NumberedDumps(Dumps):
    """Files such as ``seg0_layer12_output0_inst.linear.hex``, from the board's sample program.

    The numbers are the mapper's own, so each output gets the first file that has its size.
    """

    def __init__(self, files: Files, folder: Path) -> None:
        self._values = {name: read_values(path) for name, path in self.files_in(folder).items()}
        super().__init__(files, folder)

    @classmethod
    def files_in(cls, folder: Path) -> dict[str, Path]:
        named = ((_NUMBERED.fullmatch(path.name), path) for path in folder.glob("seg*.linear.hex"))
        numbered = sorted((tuple(map(int, m.group(1, 2, 3))), path) for m, path in named if m)
        return {path.name: path for _, path in numbered}

    def names_for(self, blob: str, layer: str) -> list[str]:
        return list(self._values) if blob in self.files.structure.outputs else []

    def run(self, inputs: Blobs, wanted: Sequence[str]) -> Blobs:
        outputs = self.files.structure.outputs
        sizes = {blob: x.size for blob, x in BuiltIn(self.files).run(inputs, outputs).items()}
        left, found = dict(self._values), {}
        for blob in outputs:
            fitting = [name for name, values in left.items() if values.size == sizes[blob]]
            if not fitting:
                raise VerificationError(
                    f"No file in {self.folder} has the {sizes[blob]} values of the output {blob!r}."
                )
            if len(fitting) > 1:
                self.notes.append(
                    f"Several files have the size of {blob!r}. By their order, it is {fitting[0]}."
                )
            found[blob] = left.pop(fitting[0])
            self.used.add(self.folder / fitting[0])
        return {blob: found[blob] for blob in wanted if blob in found}
