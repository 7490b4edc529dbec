"""The arrays that last from one step to the next. Each is a ``board_tensor`` in C."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...ir import Shape
from ..host.c.syntax import braced, literal, string
from ..host.c.views import Array, Formula, View, as_formula

CHANNELS_LAST = (0, 2, 3, 1)


@dataclass(eq=False)
class BoardTensor:
    name: str
    shape: Shape
    dtype: str = "float32"
    """Or int8, or uint8 for pixels."""
    position: int = 0
    """Its numbers are steps of ``2 ** -position``."""
    is_channels_last: bool = False
    step: int = -1
    """The number of the step that writes it."""
    is_framed: bool = False
    """Only frames are written to it."""

    @property
    def c_type(self) -> str:
        return "float" if self.dtype == "float32" else f"{self.dtype}_t"

    @property
    def order(self) -> Shape:
        """Its axes as they lie in memory."""
        rank = len(self.shape)
        return CHANNELS_LAST if self.is_channels_last and rank == 4 else tuple(range(rank))

    @property
    def places(self) -> Tensor:
        """Each element's place in memory."""
        strides = self.view("").layout.stride()
        return torch.arange(math.prod(self.shape)).as_strided(self.shape, strides)

    def view(self, name: str) -> View:
        view = View.new(name, self.shape, is_given=True, order=self.order)
        view.buffer.holds_floats = self.dtype == "float32"
        return view

    def read(self, name: str) -> Array:
        """Give its values, in C."""
        if self.dtype == "float32":
            return self.view(name)
        return Formula(
            f"(float){{0}} * {literal(2.0**-self.position)}", (self.view(name),), self.shape
        )

    def rounded(self, x: Array) -> Array:
        """Give its numbers for these values, in C."""
        if self.dtype == "float32":
            return x
        x, ends = as_formula(x), np.iinfo(self.dtype)
        numbers = ", ".join(map(literal, (2.0**self.position, ends.min, ends.max)))
        return Formula(f"({self.c_type})steps(({x.template}) * {numbers})", x.views, x.shape)

    def numbers(self, values: Tensor) -> Tensor:
        """Give its numbers for these values, in PyTorch."""
        if self.dtype == "float32":
            return values.float()
        ends, steps = np.iinfo(self.dtype), (values.float() * 2.0**self.position + 0.5).floor()
        return steps.nan_to_num(0).clamp(ends.min, ends.max).to(getattr(torch, self.dtype))

    def file(self, values: Tensor) -> bytes:
        """Give its memory when it holds these values."""
        return self.numbers(values).reshape(self.shape).permute(self.order).numpy().tobytes()

    def initializer(self, is_image_last: bool = False) -> str:
        """Describe it in C, with four axes. ``is_image_last``: its shape is NHWC already."""
        layout = self.view("").layout
        if is_image_last:
            layout = layout.permute(0, 3, 1, 2)
        elif len(self.shape) != 4:
            first = (*self.shape, 1, 1, 1)[:3]
            layout = layout.reshape(*first, -1)
        form = (
            f"BOARD_{self.dtype.upper()}",
            len(self.shape),
            *map(braced, (layout.shape, layout.stride())),
        )
        rest = literal(2.0**-self.position), 0, self.step, int(self.is_framed), "NULL"
        return braced([string(self.name), *form, *rest])
