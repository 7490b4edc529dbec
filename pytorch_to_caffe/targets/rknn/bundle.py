"""What a deployment's folder needs for RKNN-Toolkit2."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from caffe_proto import Array

from ..bundle import BundledNet
from ..scripted import ScriptBundler
from .tooling import RKNN_TOOLKIT, read_inputs


class RknnBundler(ScriptBundler):
    script = Path(__file__).with_name("make_rknn.py")
    environment = RKNN_TOOLKIT
    device_file = "a `.rknn` file"
    products = ("{}.rknn",)
    chip_normalizes = True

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
