"""A tensor of any rank, as a view of a feature map with four axes.

An index is written in digits, as a time is in hours and minutes. Each digit lies on one axis of
the feature map. So a reshape or a transpose only regroups digits, and data moves only when a layer
needs certain digits on a certain axis. Digits on the batch axis never move.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from torch import Tensor

from ...diagnostics import Origin
from ...ir import Shape
from ...ir import primitives as p
from ...ir.builder import apply, builder
from ...ir.value import Value
from ..lacks import ACROSS_BATCH, Lacking
from .op_types import Rearrange

BATCH, CHANNELS, HEIGHT, WIDTH = range(4)


class Digit(NamedTuple):
    """One part of an index. It adds ``step`` times its value to a position in the feature map."""

    size: int
    axis: int
    step: int


Digits = tuple[Digit, ...]


def one_digit(size: int, axis: int, step: int = 1) -> Digits:
    """Give the digits of an axis that lies in one piece. One of size 1 has none."""
    return (Digit(size, axis, step),) if size > 1 else ()


def in_memory_order(digits: Iterable[Digit]) -> list[Digit]:
    return sorted(digits, key=lambda digit: (digit.axis, -digit.step))


def regrouped(digits: Iterable[Digit], shape: Sequence[int]) -> tuple[Digits, ...] | None:
    """Deal digits out to axes of these sizes. None if a size cuts across the digits."""
    left: list[Digit] = []
    for digit in digits:
        if left and left[-1][1:] == (digit.axis, digit.step * digit.size):
            digit = digit._replace(size=left.pop().size * digit.size)
        if digit.size > 1:
            left.append(digit)
    axes = []
    for size in shape:
        group = []
        while size > 1:
            digit = left.pop(0)
            if digit.size % size == 0 and digit.size > size:
                left.insert(0, digit._replace(size=digit.size // size))
                digit = Digit(size, digit.axis, digit.step * left[0].size)
            elif size % digit.size:
                return None
            group.append(digit)
            size //= digit.size
        axes.append(tuple(group))
    return tuple(axes)


def per_sample(shape: Shape, batch: int) -> Shape:
    """Take the batch out of a shape's first size."""
    if not shape or shape[0] == batch:
        return shape[1:]
    if shape[0] % batch:
        raise Lacking(ACROSS_BATCH)
    return (shape[0] // batch, *shape[1:])


def map_shape(shape: Shape, batch: int) -> Shape:
    """Choose the feature map that holds a tensor's elements in their own order."""
    sizes = per_sample(shape, batch)
    if len(sizes) > 3:
        sizes = (math.prod(sizes[:-2]), *sizes[-2:])
    return (batch, *sizes, 1, 1, 1)[:4]


@dataclass(frozen=True)
class View:
    map: Value
    axes: tuple[Digits, ...]
    """For each axis of the tensor, its digits from the slowest to the fastest."""
    origin: Origin | None = None
    """The reshape or transpose that is to blame if the data has to move."""

    @classmethod
    def of(cls, held: Value, shape: Shape) -> View:
        """View a feature map that holds the tensor's elements in their own order."""
        axes = regrouped((Digit(size, axis, 1) for axis, size in enumerate(held.shape)), shape)
        assert axes is not None
        return cls(held, axes)

    @property
    def shape(self) -> Shape:
        return tuple(math.prod(digit.size for digit in digits) for digits in self.axes)

    @property
    def digits(self) -> list[Digit]:
        return [digit for digits in self.axes for digit in digits]

    @property
    def is_its_map(self) -> bool:
        """Tell whether the tensor and the feature map differ only by axes of size 1."""
        digits = self.digits
        in_order = digits == in_memory_order(digits)
        whole = all(digit.size == self.map.shape[digit.axis] for digit in digits)
        return whole and max(map(len, self.axes), default=0) < 2 and in_order

    def on(self, axis: int) -> list[Digit]:
        """List the digits on one axis of the feature map."""
        return in_memory_order(digit for digit in self.digits if digit.axis == axis)

    def fills(self, axis: int, place: int) -> bool:
        """Tell whether an axis of the tensor is exactly one axis of the feature map."""
        return list(self.axes[axis]) == self.on(place)

    def reshaped(self, shape: Shape) -> View:
        if (axes := regrouped(self.digits, shape)) is not None:
            return replace(self, axes=axes)
        return View.of(self.in_order(map_shape(shape, self.map.shape[0])[1:]), shape)

    def settled(self) -> View:
        """Move the data into the tensor's own order."""
        return View.of(self.in_order(map_shape(self.shape, self.map.shape[0])[1:]), self.shape)

    def in_order(self, shape: Shape) -> Value:
        """Give the elements in the tensor's order, in this shape after the batch."""
        batch = self.on(BATCH)
        if self.digits[: len(batch)] != batch:
            raise Lacking(ACROSS_BATCH)
        return self._rearranged(self.digits[len(batch) :], shape)

    def moved(self, wanted: Mapping[int, int]) -> View:
        """Make axes of the tensor fill axes of the feature map. ``wanted`` is keyed by those."""
        claimed = {digit for axis in wanted.values() for digit in self.axes[axis]}
        groups = [[digit for digit in self.on(place) if digit not in claimed] for place in range(4)]
        others = [place for place in (HEIGHT, WIDTH, CHANNELS) if place not in wanted]
        for place, axis in wanted.items():
            evicted, groups[place] = groups[place], list(self.axes[axis])
            if evicted and not others:
                raise Lacking(ACROSS_BATCH)
            if evicted:
                spare = min(others, key=lambda other: bool(groups[other]))
                groups[spare] = sorted(groups[spare] + evicted, key=self.digits.index)
        return self._laid_out(groups)

    def like(self, template: Sequence[Digits]) -> View:
        """Lay the digits out as another view's are. An axis of size 1 matches any."""
        pairs = list(zip(self.axes, template, strict=True))
        parts = [regrouped(own, [d.size for d in other]) if own else () for own, other in pairs]
        if None in parts:
            if (settled := self.settled()).axes == self.axes:
                raise Lacking(ACROSS_BATCH)
            return settled.like(template)
        own_of = {
            digit: own
            for part, other in zip(parts, template, strict=True)
            for digit, own in zip(other, part or (), strict=False)
        }
        groups: list[list[Digit]] = [[], [], [], []]
        for digit in in_memory_order(own_of):
            groups[digit.axis] += own_of[digit]
        axes = tuple(sum(part or (), ()) for part in parts)
        return replace(self, axes=axes)._laid_out(groups)

    def with_one_digit(self, axis: int, spare: int | None = None) -> tuple[View, Digit]:
        """Find the single digit of an axis. One of size 1 is put on ``spare``, or a free axis."""
        digits = self.axes[axis]
        if any(digit.axis == BATCH for digit in digits):
            raise Lacking(ACROSS_BATCH)
        if len(digits) > 1:
            place = digits[0].axis
            view = self.moved({place: axis}) if set(digits) == {*self.on(place)} else self.settled()
            return view.with_one_digit(axis)
        if digits or spare:
            return self, digits[0] if digits else Digit(1, spare or 0, 1)
        places = [axis] if len(self.axes) == 4 and axis > 0 else []
        places += [HEIGHT, WIDTH, CHANNELS]
        place = next((place for place in places if not self.on(place)), CHANNELS)
        return self, Digit(1, place, self.map.shape[place])

    def after(self, result: Value, axis: int, digit: Digit) -> View:
        """View the result of an op that changed the size of one digit."""
        size = result.shape[digit.axis] * digit.size // self.map.shape[digit.axis]

        def stretched(other: Digit) -> Digit:
            outside = other.axis == digit.axis and other.step >= digit.step * digit.size
            return other._replace(step=other.step // digit.size * size) if outside else other

        axes = [tuple(map(stretched, digits)) for digits in self.axes]
        axes[axis] = one_digit(size, digit.axis, digit.step)
        return View(result, tuple(axes), self.origin)

    def _laid_out(self, groups: Sequence[Sequence[Digit]]) -> View:
        """Put these digits, from the slowest to the fastest, on each axis of a new feature map."""
        if list(groups[BATCH]) != self.on(BATCH):
            raise Lacking(ACROSS_BATCH)
        shape = tuple(math.prod(digit.size for digit in group) for group in groups)
        held = self._rearranged([digit for group in groups[1:] for digit in group], shape[1:])
        new = {
            digit: Digit(digit.size, place, math.prod(inner.size for inner in group[n + 1 :]))
            for place, group in enumerate(groups)
            for n, digit in enumerate(group)
        }
        axes = regrouped((new[digit] for digit in self.digits), self.shape)
        assert axes is not None
        return View(held, axes, self.origin)

    def _rearranged(self, digits: Sequence[Digit], shape: Shape) -> Value:
        x, before = self.map, in_memory_order(digits)
        if before == list(digits) and shape == x.shape[1:]:
            return x
        op = Rearrange.of(tuple(d.size for d in before), tuple(map(before.index, digits)), shape)
        moving = builder().origin
        builder().start(self.origin or moving)
        try:
            count = len(self.on(CHANNELS))
            if shape == x.shape[1:] and list(digits[count:]) == before[count:]:
                return p.gather(x, CHANNELS, _positions(digits[:count]))
            return apply(op, x)
        finally:
            builder().start(moving)


Operand = View | Tensor
"""A tensor that depends on the input, or a constant."""


def _positions(digits: Sequence[Digit]) -> list[int]:
    """Count through the digits of one axis of the feature map in another order."""
    found = [0]
    for digit in digits:
        found = [start + value * digit.step for start in found for value in range(digit.size)]
    return found
