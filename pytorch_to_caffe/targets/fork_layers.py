"""Layers beyond Caffe 1.0 that several forks share, with the rules that lead to them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from ..ir import Shape, ops
from ..ir.builder import apply
from ..ir.op import Fields
from ..ir.value import Value
from ..passes.legalize import Rule, RuleSet

CEIL_MODE = "Pooling.ceil_mode"
"""A field, which a target lists among its layer types."""
FORK_LAYERS = ("Permute", "Upsample", "Interp", "ReLU6", "Swish", "Mish", "HardSwish", CEIL_MODE)

_RULES: defaultdict[str, RuleSet] = defaultdict(RuleSet)


def rules_for(layer_types: Collection[str]) -> list[Rule]:
    """Give the rules that lead to these layers. Most layers need none."""
    return [rule for layer in _RULES if layer in layer_types for rule in _RULES[layer]]


class Upsample(ops.Resize):
    """Darknet's layer, which repeats each row and column of a feature map equally often."""

    layer = "Upsample"

    def fields(self, x: Shape) -> Fields:
        return {"upsample_param": {"scale": self.size[0] // x[2]}}


class Interp(ops.Resize):
    """DeepLab's bilinear resizing, with aligned corners."""

    layer = "Interp"

    @classmethod
    def to(cls, size: Shape) -> Interp:
        return cls("linear", size, align_corners=True)

    def fields(self, x: Shape) -> Fields:
        return {"interp_param": {"height": self.size[0], "width": self.size[1]}}


@_RULES["Upsample"].exact(ops.Resize)
def upsample(op: ops.Resize, x: Value) -> Value | None:
    if (factors := op.repeats(x.shape)) and factors[0] == factors[1]:
        return x if factors[0] == 1 else apply(Upsample("nearest", op.size), x)
    return None


@_RULES["Interp"].exact(ops.Resize)
def interp(op: ops.Resize, x: Value) -> Value | None:
    is_bilinear = (x.ndim, len(op.size), op.mode) == (4, 2, "linear")
    fits = is_bilinear and op.align_corners and min(op.size) > 1
    return apply(Interp.to(op.size), x) if fits else None


@_RULES["ReLU6"].exact(ops.Clamp)
def relu6(op: ops.Clamp, x: Value) -> Value | None:
    return apply(ops.ReLU6(), x) if (op.low, op.high) == (0, 6) else None


@_RULES[CEIL_MODE].exact(ops.Pool)
def floor_pooling(op: ops.Pool, x: Value) -> Value | None:
    """Write ``ceil_mode: false`` where the model rounds down and that matters."""
    floored = ops.FloorPooling(op.method, op.kernel, op.stride, op.pad)
    axes = zip(x.shape[2:], op.kernel, op.stride, op.pad, strict=True)
    rounding_matters = any((n + 2 * q - k) % s for n, k, s, q in axes)
    return apply(floored, x) if rounding_matters and floored.sizes(x.shape) == op.size else None
