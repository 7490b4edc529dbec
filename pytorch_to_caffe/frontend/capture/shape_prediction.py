"""Predicts the result's shape for operators that can make a huge tensor from small ones.

Knowing it beforehand lets a blob that Caffe cannot hold be refused before PyTorch allocates it.
"""

from __future__ import annotations

import itertools
import math
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from ...diagnostics.limits import MAX_BLOB_ELEMENTS
from ...ir.shapes import Shape, common_shape, convolved, deconvolved
from ...torch_private import OperatorInfo
from .operator_traits import aten
from .trace import find, substitute

# Rarer operators that can grow. PyTorch knows their shapes, but takes long to load that knowledge.
_ASK_PYTORCH = aten(
    "im2col col2im diag_embed diag diagflat block_diag cdist _cdist_forward pdist addr "
    "bilinear repeat_interleave affine_grid_generator grid_sampler_2d grid_sampler_3d "
    "max_unpool2d max_unpool3d"
)


def foreseen_shape(op: OperatorInfo, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Shape:
    """Return a shape with as many elements as the result, or () if the operator cannot grow."""
    with suppress(Exception):  # for arguments that do not fit, PyTorch has the better message
        return _foresee(op, args, kwargs)
    return ()


def _foresee(op: OperatorInfo, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Shape:
    name = op.name.removeprefix("aten::")
    shapes = [tuple(arg.shape) for arg in args if isinstance(arg, Tensor)]
    if torch.Tag.pointwise in op.tags:
        return common_shape(*shapes)
    if name == "repeat":
        return (math.prod(shapes[0]), *args[1])
    if name.startswith("upsample_"):
        scaled = (
            (int(n * scale) for n, scale in zip(shapes[0][2:], args[-1], strict=False))
            if args[1] is None
            else args[1]
        )
        return (*shapes[0][:2], *scaled)
    if name in ("matmul", "mm", "bmm") and len(shapes[1]) > 1:
        return (*shapes[0][:-1], shapes[1][-1])
    if name == "linear":
        return (*shapes[0][:-1], *shapes[1][:-1])
    if name == "convolution":
        return _convolved(shapes[0], shapes[1], *args[3:9])
    if name in ("pad", "constant_pad_nd") or name.startswith(("reflection_pad", "replication_pad")):
        added = itertools.chain(
            map(sum, zip(args[1][::2], args[1][1::2], strict=True)), itertools.repeat(0)
        )
        return tuple(max(n + more, 0) for n, more in zip(shapes[0][::-1], added, strict=False))
    if name in ("addmm", "baddbmm"):
        return (*shapes[1][:-1], shapes[2][-1])
    if name == "index" and all(i is None or i.dtype == torch.int64 for i in args[1]):
        kept = (n for n, index in itertools.zip_longest(shapes[0], args[1]) if index is None)
        return (math.prod(kept), *common_shape(*(tuple(i.shape) for i in find(Tensor, args[1]))))
    if name == "one_hot":
        return (*shapes[0], args[1])
    if name == "embedding":
        return (*shapes[1], shapes[0][1])
    if name == "index_select":
        return (math.prod(shapes[0]) // shapes[0][args[1]], *shapes[1])
    if name in ("cat", "stack"):
        return (sum(tensor.numel() for tensor in args[0]),)
    if name.startswith("adaptive_"):
        return (*shapes[0][: -len(args[1])], *args[1])
    if op.name in _ASK_PYTORCH and _bound(name, args, kwargs) > MAX_BLOB_ELEMENTS:
        args, kwargs = substitute(Tensor, lambda tensor: tensor.to("meta"), (args, kwargs))
        return tuple(op.run(*args, **kwargs).shape)
    return ()


def _convolved(x: Shape, weight: Shape, *settings: Any) -> Shape:
    *window, transposed, output_padding, groups = settings
    axes = x[2:], weight[2:], *map(itertools.cycle, window)
    if not transposed:
        return (x[0], weight[0], *(max(size, 0) for size in map(convolved, *axes)))
    sizes = zip(map(deconvolved, *axes), itertools.cycle(output_padding))
    return (x[0], weight[1] * groups, *(max(size + extra, 0) for size, extra in sizes))


def _bound(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    """Overestimate the result's size cheaply, from the sizes and the integers given."""
    tensors = list(find(Tensor, (args, kwargs)))
    numbers = math.prod(max(abs(n), 1) for n in find(int, (args, kwargs)))
    sizes = [tensor.numel() for tensor in tensors]
    return math.prod(sizes) * numbers * (sizes[0] if "diag" in name or "dist" in name else 1)
