"""Layers that several forks share, while other forks give their names another meaning."""

from __future__ import annotations

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from .builtin_layers import Weights


def interp(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    """DeepLab's Interp: bilinear, with aligned corners."""
    size = layer.interp_param.height, layer.interp_param.width
    return F.interpolate(x, size, mode="bilinear", align_corners=True)


def upsample(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    """Darknet's Upsample: nearest, by a whole factor."""
    return F.interpolate(x, scale_factor=layer.upsample_param.scale)
