"""Resampling, as ``F.interpolate`` does it."""

from __future__ import annotations

import functools
from typing import Any

from ....diagnostics import Code, Unsupported
from ....ir import ops
from ....ir.builder import apply, result_shape
from ....ir.ops.resize import aten_operator
from ....ir.value import Value
from ..registry import converts


def resample(mode: str, x: Value, size: Any, *options: Any) -> Value:
    if not x.is_float and not mode.startswith("nearest"):
        raise Unsupported("it rounds in integer arithmetic", "call .float() first", Code.DATA_TYPE)
    align_corners = [option for option in options if isinstance(option, bool)]
    scales = list(options[len(align_corners) :])
    scales = scales[0] if scales and isinstance(scales[0], list) else scales
    per_axis = (*scales, *[None] * (x.ndim - 2 - len(scales)))
    return apply(ops.Resize(mode, result_shape()[2:], any(align_corners), per_axis), x)


for _mode in ops.Resize.MODES:
    _names = {aten_operator(_mode, rank) for rank in (1, 2, 3)}
    converts(*_names)(functools.partial(resample, _mode))
