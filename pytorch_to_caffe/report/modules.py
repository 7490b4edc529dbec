"""From modules to their layers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from .rows import Int8Totals, LayerRow, ModuleRow, Totals


def module_tree(types: Mapping[str, str], layers: Sequence[LayerRow]) -> list[ModuleRow]:
    """Every module. A layer belongs to its own module and to all that enclose it."""
    return _rows(types, layers, _lineage)


def module_totals(
    types: Mapping[str, str], layers: Sequence[LayerRow], depth: int | None
) -> list[ModuleRow]:
    """Each layer belongs to one row: its own module, or the one that encloses it at ``depth``."""
    rows = _rows(types, layers, lambda path: [".".join(path.split(".")[:depth])])
    return [row for row in rows if row.layers or row.absorbed_by]


def _lineage(path: str) -> list[str]:
    parts = path.split(".") if path else []
    return [".".join(parts[:depth]) for depth in range(len(parts) + 1)]


def _rows(
    types: Mapping[str, str], layers: Sequence[LayerRow], owners_of: Callable[[str], list[str]]
) -> list[ModuleRow]:
    made: defaultdict[str, list[LayerRow]] = defaultdict(list)
    absorbed_by: defaultdict[str, list[str]] = defaultdict(list)
    for layer in layers:
        owners = owners_of(layer.module)
        for path in owners:
            made[path].append(layer)
        for path in {p for call in layer.absorbed for p in owners_of(call.module)} - {*owners}:
            absorbed_by[path].append(layer.name)
    return [
        ModuleRow(
            path=path,
            type=type,
            layers=[layer.name for layer in made[path]],
            absorbed_by=absorbed_by[path],
            total=Totals.of(made[path]),
            int8=Int8Totals.of(made[path]),
        )
        for path, type in types.items()
    ]
