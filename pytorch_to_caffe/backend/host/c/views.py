"""Strided views of memory, and the loops that walk them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ....ir import Shape

_LONGEST_CHEAP = 120  # characters
_COSTLY = re.compile(r"\b(?!(?:where|maximum|minimum|clamp|relu|leaky_relu|hard_\w+|fabsf)\()\w+\(")


@dataclass(eq=False)
class Buffer:
    """Numbers that lie in a row, by the name of the pointer to the first."""

    name: str
    size: int
    is_given: bool = False
    """It is a parameter or a constant, so it needs no memory."""
    holds_floats: bool = True


@dataclass(frozen=True)
class View:
    buffer: Buffer
    layout: Tensor
    """A tensor without data. PyTorch works out its shape, strides and offset."""

    @classmethod
    def new(
        cls, name: str, shape: Shape, is_given: bool = False, order: Sequence[int] | None = None
    ) -> View:
        """Make a view of a new buffer. ``order`` lists the axes as they lie in memory."""
        order = list(range(len(shape)) if order is None else order)
        layout = torch.empty([shape[axis] for axis in order], device="meta")
        layout = layout.permute([order.index(axis) for axis in range(len(shape))])
        return cls(Buffer(name, layout.numel(), is_given), layout)

    @property
    def shape(self) -> Shape:
        return tuple(self.layout.shape)

    @property
    def is_dense(self) -> bool:
        return self.layout.is_contiguous()

    @property
    def is_whole(self) -> bool:
        """Whether it is all of a buffer that the arena would hold."""
        return (
            self.is_dense and self.layout.numel() == self.buffer.size and not self.buffer.is_given
        )

    @property
    def pointer(self) -> str:
        offset = self.layout.storage_offset()
        return f"{self.buffer.name} + {offset}" if offset else self.buffer.name

    def changed(self, change: Callable[[Tensor], Tensor]) -> View:
        return View(self.buffer, change(self.layout))


@dataclass(frozen=True)
class Formula:
    """An array that is not in memory. Each element is an expression of those of some views."""

    template: str
    """With ``{0}`` for the first view's element."""
    views: tuple[View, ...]
    """Each is broadcast to the array's shape."""
    shape: Shape

    @property
    def is_costly(self) -> bool:
        """Whether storing it is better than computing it twice."""
        return len(self.template) > _LONGEST_CHEAP or bool(_COSTLY.search(self.template))

    def changed(self, change: Callable[[Tensor], Tensor]) -> Formula:
        shape = tuple(change(torch.empty(self.shape, device="meta")).shape)
        return Formula(self.template, tuple(x.changed(change) for x in self.views), shape)


Array = View | Formula


def as_formula(x: Array) -> Formula:
    return Formula("{0}", (x,), x.shape) if isinstance(x, View) else x


def memory_order(x: View) -> list[int]:
    """List a view's axes from the outermost in memory to the innermost."""
    return sorted(range(len(x.shape)), key=x.layout.stride().__getitem__, reverse=True)


class Axis(NamedTuple):
    size: int
    strides: tuple[int, ...]
    """One for each view."""


def merged_axes(shape: Shape, views: Sequence[View]) -> list[Axis]:
    """Find the fewest loops that walk these views together, each broadcast to the shape."""
    axes: list[Axis] = []
    strides = zip(*(view.layout.expand(shape).stride() for view in views), strict=True)
    for size, steps in zip(shape, strides, strict=True):
        if axes and axes[-1].strides == tuple(step * size for step in steps):
            axes[-1] = Axis(axes[-1].size * size, steps)
        elif size > 1:
            axes.append(Axis(size, steps))
    return axes


def loops(axes: Sequence[Axis], views: Sequence[View], statement: Callable[..., str]) -> list[str]:
    """Write nested loops around a statement, which is given the current element of each view."""
    counters = ["ijklmn"[n] if n < 6 else f"i{n}" for n in range(len(axes))]
    elements = []
    for place, view in enumerate(views):
        steps = zip(counters, (axis.strides[place] for axis in axes), strict=True)
        terms = [i if step == 1 else f"{i} * {step}" for i, step in steps if step]
        offset = view.layout.storage_offset()
        index = " + ".join([str(offset), *terms] if offset or not terms else terms)
        elements.append(f"{view.buffer.name}[{index}]")
    heads = [
        f"for (int {i} = 0; {i} < {a.size}; {i}++)" for i, a in zip(counters, axes, strict=True)
    ]
    return ["    " * depth + line for depth, line in enumerate([*heads, statement(*elements)])]
