"""The operator table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ...api.export import export
from ...diagnostics import ExportError
from ...frontend.convert.converters import BUILT_IN
from ...frontend.convert.registry import operator_key
from ...targets import TARGETS, find_target
from .sample import Sample
from .samples import SAMPLES


@dataclass(frozen=True)
class Support:
    operator: str
    supported: bool
    note: str
    """Its limits, or why it is refused."""


def support(target: str) -> list[Support]:
    """Give one row per operator. Other arguments or shapes than its sample's may differ."""
    find_target(target)
    rows = {row.operator: row for row in _refused()}
    rows.update({name: _tried(name, target) for name in SAMPLES})
    return sorted(rows.values(), key=lambda row: (row.operator.strip("_"), row.operator))


def _refused() -> Iterator[Support]:
    for key, rule in BUILT_IN.items():
        if rule.refused:
            yield Support(str(key).removeprefix("aten::"), False, rule.note)


def _tried(name: str, target: str) -> Support:
    sample = Sample(SAMPLES[name])
    try:
        export(sample, sample.inputs(), target=target)
    except ExportError as error:
        return Support(name, False, error.blockers[0].reason)
    rule = BUILT_IN.get(operator_key(name))
    return Support(name, True, rule.note if rule else "")


def markdown_table() -> str:
    columns = [support(target) for target in TARGETS]
    totals = [str(sum(row.supported for row in column)) for column in columns]
    rows = [
        ["Operator", *TARGETS, "Limits, or why `caffe` refuses it"],
        ["---"] * (len(TARGETS) + 2),
    ]
    for cells in zip(*columns, strict=True):
        marks = ["yes" if cell.supported else "no" for cell in cells]
        rows.append([f"`{cells[0].operator}`", *marks, cells[0].note])
    rows.append([f"**Of {len(columns[0])}**", *totals, ""])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
