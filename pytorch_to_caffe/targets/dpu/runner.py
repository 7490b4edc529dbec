"""What Xilinx's own layers compute, for the built-in runner. It follows their source."""

from __future__ import annotations

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from ...runtimes.builtin_layers import LayerCode, Weights


def deephi_resize(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    param = layer.deephi_resize_param
    size = int(x.shape[2] * param.scale_h), int(x.shape[3] * param.scale_w)
    return F.interpolate(
        x, size, mode="nearest" if param.resize_type == param.NEAREST else "bilinear"
    )


def gs_tiling(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    stride = layer.gs_tiling_param.stride
    if not layer.gs_tiling_param.reverse:
        return F.channel_shuffle(F.pixel_unshuffle(x, stride), x.shape[1])
    return F.pixel_shuffle(F.channel_shuffle(x, stride * stride), stride)


LAYERS: dict[str, LayerCode] = {"DeephiResize": deephi_resize, "GSTiling": gs_tiling}
