"""Two op types that exist only while a graph is fitted to a chip."""

from __future__ import annotations

import math

from torch import Tensor

from ...ir import Shape, ops
from ...ir.op import Unweighted
from ...ir.shapes import require


class Rearrange(Unweighted):
    """Reshapes each sample to ``sizes``, transposes it, and reshapes it again."""

    is_continuous = True
    lack = "a way to move this much data between axes"
    sizes: Shape
    order: Shape
    shape: Shape
    """The result's, without the batch."""

    @classmethod
    def of(cls, sizes: Shape, order: Shape, shape: Shape) -> Rearrange:
        """Make one with the fewest axes: those that stay side by side become one."""
        moving = [axis for axis in order if sizes[axis] > 1]
        following = dict(zip(sorted(moving), sorted(moving)[1:], strict=False))
        runs: list[list[int]] = []
        for axis in moving:
            if runs and following.get(runs[-1][-1]) == axis:
                runs[-1].append(axis)
            else:
                runs.append([axis])
        before = sorted(runs)
        merged = tuple(math.prod(sizes[axis] for axis in run) for run in before)
        return cls(merged, tuple(map(before.index, runs)), shape)

    @property
    def keeps_order(self) -> bool:
        return len(self.order) < 2

    def infer(self, x: Shape) -> Shape:
        require(math.prod(x[1:]) == math.prod(self.sizes) == math.prod(self.shape), x)
        return (x[0], *self.shape)

    def run(self, x: Tensor) -> Tensor:
        moved = x.reshape(-1, *self.sizes).permute(0, *(axis + 1 for axis in self.order))
        return moved.reshape(-1, *self.shape)

    def keeps_samples_apart(self, x: Shape) -> bool:
        return True


class Dense(ops.Convolution):
    """A fully connected layer, as a convolution whose kernel covers the whole feature map."""

    def covers(self, x: Shape) -> bool:
        """Tell whether it still does. A pad or a crop may have been folded into its window."""
        return self.kernel == x[2:] and not any(self.window.pad)
