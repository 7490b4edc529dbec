"""The rules that lower every op type to the layers of Caffe 1.0."""

from collections.abc import Collection

from ..rule import Rule
from . import (  # each adds its rules to the sets
    activations,
    arithmetic,
    indexing,
    layout,
    logic,
    norms,
    padding,
    pooling,
    products,
    recurrent,
    resizing,
)
from .sets import ALWAYS, FALLBACKS


def stock_rules(layer_types: Collection[str]) -> list[Rule]:
    """Pick the stock rules for a target that has these layers."""
    return [*ALWAYS, *(rule for rule in FALLBACKS if rule.op_type.layer not in layer_types)]
