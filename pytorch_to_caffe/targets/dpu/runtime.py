"""The runtime ``vitis``: the user's own quantizer, and the compiler if there is one."""

from __future__ import annotations

import bisect
import copy
import math
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from caffe_proto import Array

from ...diagnostics import VerificationError
from ...runtimes import Blobs, Files, RunError, Runtime
from .architecture import DEFAULT_ARCH, Architecture, find_architecture
from .int8_ops import AVERAGE_FACTORS, average_error
from .int8_positions import ALL_ZERO, NEGLIGIBLE
from .programs import COMPILER, QUANTIZER, ProgramFailed
from .quantizer import Quantized, quantize

# Zeros are the same at any position.
_MOVED_ZEROS = re.compile(rf"'s (bias|weight) value .* from ({ALL_ZERO}|{NEGLIGIBLE}) ")


class Vitis(Runtime):
    """Its values are float32: those of the net as the quantizer has read and folded it.

    INT8 values are so far from the model's that their error would hide a wrong layer. What the
    rounding costs is in the notes.
    """

    name = "vitis"
    may_be_default = False
    resizes = False  # the deploy files have one batch size

    def __init__(self, files: Files, build: Architecture | None = None) -> None:
        super().__init__(files)
        self._build = build or find_architecture(DEFAULT_ARCH)
        if not QUANTIZER.path:
            raise VerificationError(
                f"The runtime vitis needs Xilinx's quantizer, but {QUANTIZER.absence}. "
                "Run this in the Caffe environment of Vitis AI 2.0 or earlier."
            )
        if os.environ.get(COMPILER.variable) and not COMPILER.path:
            raise VerificationError(f"{COMPILER.absence}. Correct it, or unset it.")
        self._float_net: Any = None

    @classmethod
    def is_available(cls) -> bool:
        return QUANTIZER.path is not None

    def run(self, inputs: Blobs, wanted: Sequence[str]) -> Blobs:
        with tempfile.TemporaryDirectory() as name:
            folder, rounded = Path(name), None
            if self._float_net is None:  # the first input decides whether the tools take the net
                rounded = self._accepted(inputs, folder / "int8")
                self._float_net = float_net(self.files.structure.message, rounded)
            try:
                exact = quantize(
                    self._float_net, self.files.caffemodel, inputs, folder / "float", rounded=False
                )
            except ProgramFailed as failure:
                raise RunError(self.name, str(failure)) from None
            if rounded:
                self.notes.append(self._loss(rounded, exact))
            return {blob: exact.blob(blob) for blob in wanted if blob in exact.writers}

    def _accepted(self, inputs: Blobs, folder: Path) -> Quantized:
        """Quantize and compile the net in a new folder."""
        try:
            quantized, notes = self._deploy(self.files.structure.message, inputs, folder)
        except ProgramFailed as failure:
            reason = str(failure)
            raise RunError(self.name, reason, self._layer_to_blame(inputs, reason)) from None
        net = self.files.structure
        for layer in net.message.layer:
            if lost := set(layer.top).intersection(net.outputs) - quantized.writers.keys():
                reason = f"{QUANTIZER.name} removes it, and with it the output {min(lost)!r}"
                raise RunError(self.name, reason, layer.name)
        self.notes += notes
        return quantized

    def _compile(self, quantized: Quantized) -> list[str]:
        """Compile the deploy files in their folder. Returns what there is to say about it."""
        if not COMPILER.path:
            return [f"The net was not compiled, because {COMPILER.absence}."]
        folder = quantized.folder
        (folder / "arch.json").write_text(self._build.arch_json, "utf-8")
        prototxt, caffemodel = (str(path.relative_to(folder)) for path in quantized.deploy_files)
        flags = "--arch arch.json --output_dir compiled --net_name net"
        arguments = ["--prototxt", prototxt, "--caffemodel", caffemodel, *flags.split()]
        warnings = COMPILER.run(arguments, folder, folder / "compiled/net.xmodel")
        return [f"{COMPILER.name} says: {warning}" for warning in warnings]

    def _deploy(self, message: Any, inputs: Blobs, folder: Path) -> tuple[Quantized, list[str]]:
        quantized = quantize(message, self.files.caffemodel, inputs, folder)
        moved = (text for text in quantized.adjustments if not _MOVED_ZEROS.search(text))
        said = [f"{QUANTIZER.name} says: {warning}." for warning in moved]
        return quantized, [*said, *self._compile(quantized)]

    def _layer_to_blame(self, inputs: Blobs, reason: str) -> str | None:
        """The last layer of the shortest start of the net that fails with the same words.

        Most failures of these programs name no layer.
        """
        whole = self.files.structure.message

        def fails(end: int) -> bool:
            start = copy.deepcopy(whole)
            del start.layer[end:]
            try:
                with tempfile.TemporaryDirectory() as folder:
                    self._deploy(start, inputs, Path(folder, "int8"))
            except ProgramFailed as failure:
                return str(failure) == reason
            return False

        # If it fails with no layer at all, the fault is the program's.
        end = bisect.bisect_left(range(len(whole.layer)), True, key=fails)
        return str(whole.layer[end - 1].name) if end else None

    def _loss(self, rounded: Quantized, exact: Quantized) -> str:
        outputs = [blob for blob in self.files.structure.outputs if blob in rounded.writers]
        ratios = {blob: _decibels(rounded.blob(blob), exact.blob(blob)) for blob in outputs}
        listed = ", ".join(f"{ratio:.0f} dB in {blob!r}" for blob, ratio in ratios.items())
        return (
            "The verdict is on the quantizer's net before it rounds. In INT8, calibrated on the "
            f"first sample alone, the signal-to-noise ratio is {listed}."
        )


def float_net(message: Any, rounded: Quantized) -> Any:
    """The net with layers added, so that the quantizer dumps every blob as Caffe computes it."""
    result = copy.deepcopy(message)
    del result.layer[:]
    for layer in message.layer:
        result.layer.append(layer)
        factor = _pool_factor(layer, rounded)
        # Only the first top of a layer is dumped, so each other one gets a layer of its own.
        for top in layer.top[factor == 1 :] if layer.type != "Input" else ():
            result.layer.add(
                name=f"{top}/float",
                type="Power",
                bottom=[top],
                top=[top],
                power_param={"scale": 1 / factor},
            )
    return result


def _pool_factor(layer: Any, rounded: Quantized) -> float:
    pool = layer.pooling_param
    if layer.type != "Pooling" or pool.pool != pool.AVE:
        return 1
    if pool.global_pooling:
        height, width = rounded.blob(layer.bottom[0]).shape[2:]
    else:
        height, width = pool.kernel_h or pool.kernel_size, pool.kernel_w or pool.kernel_size
    return average_error((height, width)) if (height, width) in AVERAGE_FACTORS else 1


def _decibels(got: Array, exact: Array) -> float:
    signal, noise = (float(np.square(x, dtype=float).sum()) for x in (exact, got - exact))
    if not noise:
        return math.inf
    return 10 * math.log10(signal / noise) if signal / noise > 0 else -math.inf
