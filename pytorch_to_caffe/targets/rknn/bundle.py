"""What a deployment's folder needs for RKNN-Toolkit2."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from caffe_proto import Array

from ...backend.board import Runner
from ...backend.buffers import BufferFormat, GivenStep, Layout
from ..bundle import BundledNet, Notes
from ..scripted import ScriptBundler
from .chips import CHIPS
from .tooling import RKNN_TOOLKIT, read_inputs

_FLOATS = BufferFormat(
    "rknn_input",
    "An input for `rknn_inputs_set`, as FLOAT32. Outputs are NCHW, and need no conversion.",
    "float32",
    Layout.CHANNELS_LAST,
    position=0,
)
_PIXELS = replace(
    _FLOATS, name="rknn_u8", description="Pixels for `rknn_inputs_set`, as UINT8.", dtype="uint8"
)
_OWN_INT8 = BufferFormat(
    "rknn_native",
    "An INT8 input or output. Give its `w_stride`, `scale` and `zp`.",
    "int8",
    Layout.PADDED_CHANNELS_LAST,
    position=GivenStep.SCALE,
)
_OWN_PIXELS = replace(
    _OWN_INT8,
    name="rknn_native_u8",
    description="An input of pixels, as UINT8. Give its `w_stride`.",
    dtype="uint8",
    position=0,
)
_OWN_FLOATS = replace(
    _OWN_PIXELS,
    name="rknn_native",
    description="An input or output, before its cast to float16. Give its `w_stride`.",
    dtype="float32",
)
_RUNNER = Runner(
    "rknn",
    Path(__file__).with_name("rknn.c"),
    "-lrknnrt",
    [
        "For the board, give your compiler, and where Rockchip's `rknn_api.h` and library are:",
        "",
        "    make rknn CC=aarch64-linux-gnu-gcc INCLUDES=-I$API/include LDFLAGS=-L$API/aarch64",
    ],
)


class RknnBundler(ScriptBundler):
    script = Path(__file__).with_name("make_rknn.py")
    environment = RKNN_TOOLKIT
    device_file = "a `.rknn` file"
    products = ("{}.rknn",)
    chip_normalizes = True
    input_layout = "NHWC"
    runner: Runner | None = _RUNNER

    def __init__(self, chip: str) -> None:
        super().__init__(chip)
        self._npu = npu = CHIPS[chip]
        self.buffers = (_FLOATS, _PIXELS)
        if npu.is_small:
            self.output_layout = "NHWC"
            self.buffers = (_OWN_INT8, _OWN_PIXELS) if npu.int8 else (_OWN_FLOATS,)
            native = _RUNNER._replace(libraries="-lrknnmrt", flags="-DBOARD_RKNN_NATIVE")
            self.runner = native if npu.int8 else None

    def write(self, nets: Sequence[BundledNet], folder: Path) -> Notes:
        if self._npu.int8:
            return super().write(nets, folder)
        return Notes(super().write([replace(net, tensors=None) for net in nets], folder).readme)

    def device(self) -> dict[str, Any]:
        """The script can build for another chip, so it gets the limits of all."""
        keys = "int8", "float16", "cpu_operators"
        chips = {chip: {key: getattr(npu, key) for key in keys} for chip, npu in CHIPS.items()}
        return {"chips": chips}

    def settings(self, net: BundledNet) -> dict[str, Any]:
        if net.normalization is None:
            return {}
        deviations = [1 / scale for scale in net.normalization.scale]
        return {"mean_values": [net.normalization.mean], "std_values": [deviations]}

    def calibration(self, net: BundledNet, tensors: list[Array]) -> dict[str, Array]:
        """The toolkit normalizes the samples itself, so they go back to pixels."""
        if found := net.normalization:
            mean, scale = (np.reshape(n, (-1, 1, 1)) for n in (found.mean, found.scale))
            tensors = [tensors[0] / scale.astype("f4") + mean.astype("f4")]
        return read_inputs(net.net, super().calibration(net, tensors))

    def readme(self) -> list[str]:
        lines = [*super().readme(), ""]
        if not (self._npu.int8 and self._npu.float16):
            lines += [f"The {self.chip} runs only {'INT8' if self._npu.int8 else 'float16'}.", ""]
        lines += ["**On the board, each input with four axes is NHWC**, in later nets too."]
        if self._npu.is_small:
            return [*lines, "So is each output: query `RKNN_QUERY_NATIVE_NHWC_OUTPUT_ATTR`."]
        return [*lines, "`rknn_outputs_get` gives the outputs as NCHW."]
