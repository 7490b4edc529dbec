"""RKNN-Toolkit2's simulator as a runtime."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from caffe_proto import Net

from ...runtimes.builtin_layers import Weights
from ...runtimes.compiled import Compiled
from ...runtimes.environment import Environment
from ...runtimes.runtime import Blobs
from ...runtimes.tooling import Tooling
from .dumps import SnapshotDumps

RKNN_TOOLKIT = Environment(
    name="rknn",
    title="RKNN-Toolkit2 2.5.0",
    notice="1.8 GB on disk; Rockchip's own licence, for use with Rockchip products only",
    folder="rknn-2.5.0",
    variable="PYTORCH_TO_CAFFE_RKNN_PYTHON",
    module="rknn.api",
    conda=("python 3.11.*", "pip", "pytorch-cpu 2.10.*", "numpy 1.26.*", "setuptools <80"),
    pip=(
        *("numpy==1.26.4", "protobuf==4.25.4", "onnx==1.18.0", "onnxruntime==1.26.0"),
        *("opencv-python-headless==4.11.0.86", "scipy", "psutil", "ruamel.yaml", "tqdm"),
        "fast-histogram",
    ),
    wheel="rknn-toolkit2==2.5.0",
)


class RknnRuntime(Compiled):
    name = "rknn"
    script = Path(__file__).with_name("worker.py")
    tolerance = 3e-2  # it computes in float16
    environment = RKNN_TOOLKIT

    def fed(self, net: Net, inputs: Blobs) -> Blobs:
        return read_inputs(net, super().fed(net, inputs))


def read_inputs(net: Net, inputs: Blobs) -> Blobs:
    """Leave out the inputs that no layer reads. The toolkit drops them, and goes by position."""
    layers = (layer for layer in net.message.layer if layer.type != "Silence")
    read = {blob for layer in layers for blob in layer.bottom}
    return {name: x for name, x in inputs.items() if name in read}


def resize(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    param = layer.resize_param
    mode = "nearest" if param.NEAREST in param.interp_mode else "bilinear"
    return F.interpolate(x, (param.height, param.width), mode=mode)


TOOLING = Tooling([RknnRuntime], [SnapshotDumps], layers={"Resize": resize}, schema="rknn")
