"""Makes a target of a declaration."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from caffe_proto import load_schema

from ...diagnostics import ExportError, Unsupported
from ...diagnostics.typed import require_known
from ...ir import Graph, Node, Op, Pass, ops
from ...ir.builder import builder
from ...ir.value import Value
from ...passes.legalize import Legalizer, Precision, Rule
from .. import find_target
from ..caffe import Caffe
from ..target import Target
from . import fork, rewrites
from .declaration import ARITHMETICS, Declaration
from .forms import FORMS, Form
from .limits import MEASURES, broken_limits

if TYPE_CHECKING:
    from ...runtimes.tooling import Tooling

_NET_LIMITS = ("outputs", "name_length")
_ALWAYS_WRITTEN = {"Input", "Split"}  # users copy these from a vendor's list


def declare(name: str, **keys: Any) -> Target:
    """Make a target of your own. The keywords are the keys of its TOML file.

    ``declare("my_chip", base="nnie", without=["ELU"], limits={"kernel": 11})``
    """
    return target_of(Declaration.of(name=name, **keys))


def target_of(declaration: Declaration) -> Declared:
    """Make an object whose class derives from the base's, so that it keeps all its other traits."""
    if declaration.base.lower().endswith(".toml"):
        raise ExportError("A target's base must be a built-in target, and not another file.")
    base = find_target(declaration.base)
    # The class Caffe adds only tricks for speed, which other readers often get wrong.
    bases = (Declared,) if isinstance(base, Caffe) else (Declared, type(base))
    target: Declared = object.__new__(type("Declared", bases, {}))
    vars(target).update(vars(base), declaration=declaration, **_traits(declaration, base))
    return target


def _traits(declaration: Declaration, base: Target) -> dict[str, Any]:
    known = sorted({*base.layer_types, *Caffe.layer_types, *fork.FORK_LAYERS, *_ALWAYS_WRITTEN})
    listed = base.layer_types if declaration.layers is None else declaration.layers
    require_known([*listed, *declaration.extra_layers], known, "layer type")
    require_known(declaration.without, [*known, *FORMS], "layer type or form")
    limits = declaration.limits
    per_type = [name for name in limits if "." in name]
    require_known(limits.keys() - set(per_type), [*MEASURES, *_NET_LIMITS], "limit")
    require_known((name.partition(".")[0] for name in per_type), known, "layer type")
    require_known((name.partition(".")[2] for name in per_type), MEASURES, "limit")
    if limits.get("name_length", 16) < 16:
        raise ExportError("The limit name_length must be 16 or more.")

    layers = frozenset({*listed, *declaration.extra_layers}).difference(declaration.without)
    added = layers.intersection(fork.FORK_LAYERS) - base.layer_types
    schema = load_schema(base.schema)
    try:
        for fields in (fork.SCHEMAS[layer] for layer in sorted(added & fork.SCHEMAS.keys())):
            schema = schema.with_fields(fields, replace=False)
        schema = schema.with_fields(declaration.schema) if declaration.schema else schema
    except ValueError as error:
        raise ExportError(f"The target's schema is wrong: {error}.") from None
    return {
        "name": declaration.name,
        "layer_types": layers,
        "arithmetic": ARITHMETICS.get((declaration.arithmetic or "").lower(), base.arithmetic),
        "schema": schema,
        "max_outputs": limits.get("outputs", base.max_outputs),
        "naming": base.naming._replace(
            max_length=limits.get("name_length", base.naming.max_length)
        ),
        "_added": added,
        "_limits": limits,
        "_lacking": {name: FORMS[name] for name in declaration.without if name in FORMS},
    }


class Declared(Target):
    """A base target, compared with a declaration."""

    declaration: Declaration
    _added: frozenset[str]
    _limits: dict[str, int]
    _lacking: dict[str, Form]

    def tooling(self) -> Tooling:
        from ...runtimes import builtin_forks

        base = super().tooling()
        meanings = {"Upsample": builtin_forks.upsample, "Interp": builtin_forks.interp}
        layers = {**base.layers, **{k: code for k, code in meanings.items() if k in self._added}}
        # The base's own tool does not know the added layers.
        return replace(base, layers=layers, runtimes=() if self._added else base.runtimes)

    def rules(self, optimize: bool) -> Sequence[Rule]:
        lacks = self.layer_types.isdisjoint
        around_forms = (
            Rule(kind, functools.partial(_avoiding, form), Precision.EXACT)
            for form in self._lacking.values()
            for kind in form.kinds
            if form.avoid and not lacks([kind.layer])
        )
        own = [
            *around_forms,
            *fork.rules_for(self._added),
            *super().rules(optimize),
            *(rule for rule in rewrites.WITHOUT_LAYER if lacks([rule.kind.layer])),
            *(rewrites.WITHOUT_SILENCE if lacks(["Silence"]) else ()),
        ]
        return [
            rule._replace(lower=functools.partial(self._if_it_fits, rule.lower)) for rule in own
        ]

    def passes(self, optimize: bool) -> Sequence[Pass]:
        return [*super().passes(optimize), self._lower_again]

    def problems(self, node: Node) -> Iterator[str]:
        yield from super().problems(node)
        for form in self._forms_of(node):
            yield f"its {node.op.type} does not take {form.about}"
        yield from broken_limits(node, self._limits)

    def _forms_of(self, node: Node) -> list[Form]:
        inputs = [Value(blob.shape, blob=blob) for blob in node.inputs]
        return [form for form in self._lacking.values() if form.matches(node.op, *inputs)]

    def _if_it_fits(self, lower: Any, op: Op, *inputs: Value) -> Any:
        """Leave the op to the next rule if this one leads to a layer that the target lacks."""
        nodes = builder().graph.nodes
        start = len(nodes)
        result = lower(op, *inputs)
        made = {node.op.layer for node in nodes[start:] if not isinstance(node.op, ops.Transpose)}
        return result if made <= self.layer_types | {None, "Reshape"} else None

    def _lower_again(self, graph: Graph) -> None:
        """Lower the nodes that the passes have folded into a lacking layer or form."""
        legalizer = Legalizer(graph, self.lowering())

        def lowered(op: Op, *inputs: Value) -> list[Value]:
            try:
                return legalizer.lowered(op, *inputs)
            except Unsupported:  # it stays, and the check reports it
                return legalizer.add(op, inputs)

        known = (node for node in graph.nodes if not isinstance(node.op, ops.Opaque))
        if odd := [n for n in known if n.op.layer not in self.layer_types or self._forms_of(n)]:
            legalizer.replace(dict.fromkeys(odd, lowered))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Declared) and self.declaration == other.declaration

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<Target {self.name!r}, declared on {self.declaration.base}>"


def _avoiding(form: Form, op: Op, *inputs: Value) -> Value | list[Value] | None:
    return form.avoid(op, *inputs) if form.avoid and form.matches(op, *inputs) else None
