"""The result's shape for operators that can make a huge tensor from small ones.

Knowing it beforehand lets a blob that Caffe cannot hold be refused before PyTorch allocates it.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import torch
from torch import Tensor

from ..ir.shapes import Shape, common_shape, convolved
from .torch_private import OperatorInfo


def foreseen_shape(op: OperatorInfo, args: tuple[Any, ...]) -> Shape:
    """Empty for any other operator."""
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
    if name == "convolution" and not args[6]:
        window = (itertools.cycle(sizes) for sizes in args[3:6])
        sizes = map(convolved, shapes[0][2:], shapes[1][2:], *window)
        return (shapes[0][0], shapes[1][0], *(max(size, 0) for size in sizes))
    return ()
