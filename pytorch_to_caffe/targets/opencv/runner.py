"""What OpenCV's own layers compute, for the built-in runner."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...runtimes.builtin_layers import LayerCode, Weights, plain, rows_at


def mvn(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    """Unlike Caffe, OpenCV adds eps inside the root."""
    param = layer.mvn_param
    axes = list(range(1 if param.across_channels else 2, x.ndim))
    variance, mean = torch.var_mean(x, axes, correction=0, keepdim=True)
    return (x - mean) / ((variance + param.eps).sqrt() if param.normalize_variance else 1)


def nary_eltwise(layer: Any, weights: Weights, *bottoms: Tensor) -> Tensor:
    param = layer.nary_eltwise_param
    if param.operation == param.where:
        return torch.where(bottoms[0] != 0, bottoms[1], bottoms[2])
    operations: dict[int, Any] = {
        param.sum: torch.add,
        param.mul: torch.mul,
        param.greater: torch.gt,
    }
    return operations[param.operation](*bottoms).float()


def last_largest(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    axis = layer.arg_param.axis
    return x.shape[axis] - 1.0 - x.flip(axis).argmax(axis, keepdim=True)


def resize(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    param = layer.resize_param
    mode = "nearest" if param.interpolation == param.nearest else "bilinear"
    return F.interpolate(x, (param.height, param.width), mode=mode)


LAYERS: dict[str, LayerCode] = {
    "Const": lambda layer, weights: weights[0],
    "NaryEltwise": nary_eltwise,
    "Gather": plain(rows_at),
    "Arg": last_largest,
    "MatMul": plain(torch.matmul),
    "MVN": mvn,
    "Resize": resize,
    "Swish": plain(F.silu),
    "HardSwish": plain(F.hardswish),
    "Gelu": plain(F.gelu),
    "Round": plain(torch.round),
    "Floor": plain(torch.floor),
}
