"""Makes a target of a declaration."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...diagnostics import ExportError
from ...diagnostics.typed import require_known
from ...ir import Node, Op, ops
from ...ir.builder import builder
from ...ir.value import Value
from ...passes.legalize import Rule
from ...passes.legalize.rule import Lower
from ..caffe.target import Caffe, PlainCaffe
from ..fork_layers import FORK_LAYERS
from ..forms import FORMS, forms_lacking
from ..target import Target
from . import cuts
from .declaration import ARITHMETICS, Declaration
from .limits import MEASURES, broken_limits
from .schema import extended_schema

if TYPE_CHECKING:
    from ...runtimes.tooling import Tooling

_NET_LIMITS = ("outputs", "name_length")
_ALWAYS_WRITTEN = {"Input", "Split"}  # users copy these from a vendor's list
_DERIVED = {"is_chip", "title", "lacking_forms"}  # these follow from a target's other traits


class Declared(Target):
    """A built-in target, changed by a declaration."""

    def __init__(self, declaration: Declaration, base: Target) -> None:
        _check_names(declaration, base)
        self.declaration = declaration
        self.base = base = PlainCaffe() if isinstance(base, Caffe) else base
        for name in vars(Target).keys() - vars(Declared).keys() - _DERIVED:
            if not name.startswith("_"):  # the base answers all that this class does not
                setattr(self, name, getattr(base, name))

        listed = base.layer_types if declaration.layers is None else declaration.layers
        self.name, limits = declaration.name, declaration.limits
        self.layer_types = frozenset({*listed, *declaration.extra_layers} - {*declaration.without})
        self.without = forms_lacking([*base.without, *declaration.without], self.layer_types)
        self._added = self.layer_types.intersection(FORK_LAYERS) - base.layer_types
        self.schema = extended_schema(base.schema, self._added, declaration.schema)
        self.arithmetic = ARITHMETICS.get((declaration.arithmetic or "").lower(), base.arithmetic)
        self.max_outputs = limits.get("outputs", base.max_outputs)
        name_length = limits.get("name_length", base.naming.max_length)
        self.naming = base.naming._replace(max_length=name_length)

    def tooling(self) -> Tooling:
        from ...runtimes import builtin_forks

        base = self.base.tooling()
        meanings = {"Upsample": builtin_forks.upsample, "Interp": builtin_forks.interp}
        layers = {**base.layers, **{k: code for k, code in meanings.items() if k in self._added}}
        # The base's own tool does not know the added layers.
        return replace(base, layers=layers, runtimes=() if self._added else base.runtimes)

    def all_rules(self, optimize: bool) -> list[Rule]:
        rules = super().all_rules(optimize) + ([] if "Silence" in self.layer_types else cuts.RULES)
        return [r._replace(lower=functools.partial(self._if_it_fits, r.lower)) for r in rules]

    def problems(self, node: Node) -> Iterator[str]:
        yield from self.base.problems(node)
        yield from broken_limits(node, self.declaration.limits)

    def _if_it_fits(self, lower: Lower, op: Op, *inputs: Value) -> Value | list[Value] | None:
        """Leave the op to the next rule if this one leads to a layer that the target lacks."""
        nodes = builder().graph.nodes
        start = len(nodes)
        result = lower(op, *inputs)
        made = {node.op.layer for node in nodes[start:] if not isinstance(node.op, ops.Transpose)}
        return result if made <= self.layer_types | {None, "Reshape"} else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Declared, (self.declaration, self.base)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Declared) and self.declaration == other.declaration

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<Target {self.name!r}, declared on {self.declaration.base}>"


def _check_names(declaration: Declaration, base: Target) -> None:
    """Refuse a misspelt name, since leaving it out would let a wrong net through."""
    known = sorted({*base.layer_types, *Caffe.layer_types, *FORK_LAYERS, *_ALWAYS_WRITTEN})
    require_known([*(declaration.layers or ()), *declaration.extra_layers], known, "layer type")
    require_known(declaration.without, [*known, *FORMS], "layer type or form")
    if "Input" in declaration.without:
        raise ExportError(
            "A target cannot be without Input, since each net declares its inputs by that layer. "
            "Leave it out of the list, and put input_dim lines in its place in the prototxt."
        )
    for limit in declaration.limits:
        layer, dot, measure = limit.rpartition(".")
        require_known([layer] if dot else [], known, "layer type")
        require_known([measure], MEASURES if dot else [*MEASURES, *_NET_LIMITS], "limit")
    if declaration.limits.get("name_length", 16) < 16:
        raise ExportError("The limit name_length must be 16 or more.")
