"""``F.interpolate``. Every mode is linear, so resampling an identity gives its matrix."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from ...diagnostics import Unsupported
from ...diagnostics.limits import check_helper
from .. import primitives as p
from ..builder import result_shape
from ..registry import lowers
from ..value import Value


def resample(operator: str, x: Value, size: Any, *options: Any) -> Value:
    if not x.is_float and "nearest" not in operator:
        raise Unsupported("it rounds in integer arithmetic", "call .float() first")
    align_corners = [option for option in options if isinstance(option, bool)]
    scales = list(options[len(align_corners) :])
    scales = scales[0] if scales and isinstance(scales[0], list) else scales
    scales += [None] * (x.ndim - 2 - len(scales))

    def matrix(axis: int) -> Tensor:
        inputs, outputs = x.shape[axis], result_shape()[axis]
        check_helper(inputs, outputs)
        probe = torch.eye(inputs).reshape(1, inputs, inputs, *[1] * (x.ndim - 3)).movedim(2, axis)
        sizes = [outputs if other == axis else 2 for other in range(2, x.ndim)]
        scale = [scales[axis - 2] if other == axis else None for other in range(2, x.ndim)]
        probe = probe.expand(1, inputs, *(inputs if a == axis else 2 for a in range(2, x.ndim)))
        response = getattr(torch.ops.aten, operator).default(probe, sizes, *align_corners, *scale)
        return response.movedim(axis, 2).reshape(inputs, outputs, -1)[:, :, 0].T.contiguous()

    return p.resize(x, {axis: matrix(axis) for axis in range(2, x.ndim)})


for _operator in (
    *(f"upsample_nearest{rank}d" for rank in (1, 2, 3)),
    *(f"_upsample_nearest_exact{rank}d" for rank in (1, 2, 3)),
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d"),
    *("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa", "_upsample_lanczos2d_aa"),
):
    lowers(_operator)(functools.partial(resample, _operator))
