"""The layers beyond Caffe 1.0 that a declaration may add, with their rules and their schema."""

from __future__ import annotations

from collections.abc import Collection

from ...ir import Shape, ops
from ...ir.builder import apply
from ...ir.op import Fields
from ...ir.value import Value
from ...passes.legalize import Precision, Rule
from .. import plain_forms, plain_pooling
from ..fork_layers import Interp

CEIL_MODE = "Pooling.ceil_mode"
FORK_LAYERS = ("Permute", "Upsample", "Interp", "ReLU6", "Swish", "Mish", "HardSwish", CEIL_MODE)

# No fork uses these numbers. So a tool skips the fields in the caffemodel, whatever its own numbers
# are, and takes them from the prototxt.
SCHEMAS = {
    "Permute": {
        "LayerParameter": {"permute_param": "PermuteParameter = 400001"},
        "PermuteParameter": {"order": "repeated uint32 = 1"},
    },
    "Upsample": {
        "LayerParameter": {"upsample_param": "UpsampleParameter = 400002"},
        "UpsampleParameter": {"scale": "int32 = 1"},
    },
    "Interp": {
        "LayerParameter": {"interp_param": "InterpParameter = 400003"},
        "InterpParameter": {"height": "int32 = 1", "width": "int32 = 2"},
    },
    CEIL_MODE: {"PoolingParameter": {"ceil_mode": "bool = 400004 [default = true]"}},
}


class Upsample(ops.Resize):
    """Darknet's layer, which repeats each row and column of a map equally often."""

    layer = "Upsample"

    def fields(self, x: Shape) -> Fields:
        return {"upsample_param": {"scale": self.size[0] // x[2]}}


def _upsample(op: ops.Resize, x: Value) -> Value | None:
    factors = op.repeats(x.shape)
    return apply(Upsample("nearest", op.size), x) if factors and len({*factors}) == 1 else None


def _interp(op: ops.Resize, x: Value) -> Value | None:
    return apply(Interp.to(op.size), x) if Interp.computes(op, x.shape) else None


_RULES = [
    ("Upsample", Rule(ops.Resize, _upsample, Precision.EXACT)),
    ("Interp", Rule(ops.Resize, _interp, Precision.EXACT)),
    ("ReLU6", Rule(ops.Clamp, plain_forms.relu6, Precision.EXACT)),
    ("ReLU6", Rule(ops.HardSigmoid, plain_forms.hardsigmoid_by_relu6, Precision.EXACT)),
    (CEIL_MODE, Rule(ops.Pool, plain_pooling.floor_pooling, Precision.EXACT)),
]


def rules_for(layers: Collection[str]) -> list[Rule]:
    """Give the rules that lead to these layers. The others need none."""
    return [rule for layer, rule in _RULES if layer in layers]
