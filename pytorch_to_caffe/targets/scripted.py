"""For a toolchain that one Python script drives: a deployment's folder gets that script."""

from __future__ import annotations

import json
import shutil
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from caffe_proto import Array

from ..diagnostics import Message, Setting
from ..runtimes.environment import Environment
from .bundle import BundledNet, Bundler, Normalization, Notes


class ScriptBundler(Bundler):
    """Writes the script, a ``device.json`` for it, and calibration samples for each net."""

    script: ClassVar[Path]
    environment: ClassVar[Environment]
    device_file: ClassVar[str]
    """What the script makes of each net, in words."""

    def __init__(self, chip: str) -> None:
        self.chip = chip

    def normalization(self, wanted: Normalization) -> Normalization:
        """Keep all of it out of the net, where it would cost one more rounding."""
        return wanted

    def write(self, nets: Sequence[BundledNet], folder: Path) -> Notes:
        if not nets:
            return Notes()
        shutil.copyfile(self.script, folder / self.script.name)
        device = {"chip": self.chip, "nets": {net.stem: self.settings(net) for net in nets}}
        text = json.dumps(device | self.device(), indent=2)
        (folder / "device.json").write_text(text + "\n", "utf-8")
        for net in nets:
            if net.tensors:
                arrays = self.calibration(net, net.tensors())
                rows = zip(*arrays.values(), strict=True)
                samples = (dict(zip(arrays, row, strict=True)) for row in rows)
                write_samples(samples, folder / "calibration" / net.stem)
        if all(net.tensors for net in nets):
            return Notes(self.readme())
        start = "There is no calibration data, so the script cannot quantise. Deploy again with "
        return Notes(self.readme(), [Message(start, Setting("calibration", ...), " for INT8.")])

    def device(self) -> dict[str, Any]:
        """Give what else the script needs to know, for all nets."""
        return {}

    def settings(self, net: BundledNet) -> dict[str, Any]:
        """Give what the script needs to know of one net."""
        return {}

    def calibration(self, net: BundledNet, tensors: list[Array]) -> dict[str, Array]:
        """Give the calibration data of each input, as the toolchain takes it."""
        return dict(zip(net.inputs, tensors, strict=True))

    def readme(self) -> list[str]:
        tool = self.environment
        return [
            f"This makes {self.device_file} of each net, for the {self.chip}:",
            "",
            f"    pytorch-to-caffe install {tool.name}",
            f"    ~/.cache/pytorch_to_caffe/{tool.folder}/bin/python {self.script.name}",
            "",
            f"Any Python on x86-64 that has {tool.title} will do. `--chip` names another chip,",
            "and `--float` leaves out the quantisation.",
        ]


def write_samples(samples: Iterable[dict[str, Array]], folder: Path) -> None:
    """Write one ``.npz`` file for each sample, with one array for each input."""
    folder.mkdir(parents=True)
    for number, sample in enumerate(samples):
        # np.savez would take a blob named "file" for its own argument.
        with zipfile.ZipFile(folder / f"{number:04}.npz", "w") as archive:
            for name, array in sample.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, np.asarray(array, np.float32))
