"""The report as CSV."""

from __future__ import annotations

import csv
import io
import re
from dataclasses import asdict
from typing import Any

from ..diagnostics.wording import printable
from ..estimate import StepTime
from ..quantize.rows import Int8Row
from . import text
from .rows import Int8Totals, LayerRow, ModuleRow, ReportData, StepRow

# A spreadsheet would run the first kind, and turn the second (module 1.10) into a number or a date.
_FORMULA = re.compile(r"\s*[=+\-@']")
_NUMBER_LIKE = re.compile(r"(?!(0|[1-9]\d{0,9})$)\d[\d.,:/%eE+-]*$")


def as_csv(report: ReportData, view: str) -> str:
    if view == "layer":
        records = [_layer_record(layer, report) for layer in report.layers]
    elif view == "module":
        records = [_module_record(module, report) for module in report.totals]
    else:
        times = report.frame_time.steps if report.frame_time else [None] * len(report.steps)
        records = list(map(_step_record, report.steps, times))
    # In columns of their own, so that the others still add up to the net's totals.
    records += [{"unmatched": name, "unmatched_ms": ms} for name, ms in report.unmatched.items()]
    records += [
        {"agreement": it.name, "agreement_value": it.value, "is_estimate": it.is_estimate}
        | {"agreement_samples": it.samples, "agreement_low": it.low, "agreement_high": it.high}
        for it in report.agreement
    ]
    headings = dict.fromkeys(key for record in records for key in record)
    output = io.StringIO()
    writer = csv.DictWriter(output, list(headings), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in record.items()} for record in records)
    return output.getvalue()


def _layer_record(layer: LayerRow, report: ReportData) -> dict[str, Any]:
    origin = layer.origin
    return {
        "layer": layer.name,
        "type": layer.type,
        "module": layer.module or text.THE_MODEL,
        "operator": origin.operator,
        "call": origin.call,
        "absorbed": " ".join(call.module or call.operator for call in layer.absorbed),
        "file": origin.file,
        "line": origin.line or None,
        "source": origin.source,
        "bottoms": " ".join(layer.bottoms),
        "tops": " ".join(layer.tops),
        "shapes": text.shapes(layer.shapes),
        "parameters": layer.parameters,
        "macs": layer.macs,
        "blob_bytes": layer.blob_bytes,
        "device": layer.device,
        "cpu_reason": layer.cpu_reason,
        "time_ms": layer.time_ms,
        "error": layer.error,
        "cosine": layer.cosine,
        "low": layer.low,
        "high": layer.high,
        **({} if report.total.estimated_ms is None else {"estimated_ms": layer.estimated_ms}),
        **({"step": layer.step} if report.steps else {}),
        **(_int8_record(layer.int8 or Int8Row()) if report.has_int8 else {}),
    }


def _module_record(module: ModuleRow, report: ReportData) -> dict[str, Any]:
    return {
        "module": module.path or text.THE_MODEL,
        "type": module.type,
        **asdict(module.total),
        "layers": " ".join(module.layers),
        "absorbed_by": " ".join(module.absorbed_by),
        **(_int8_record(module.int8 or Int8Totals()) if report.has_int8 else {}),
    }


def _step_record(step: StepRow, time: StepTime | None) -> dict[str, Any]:
    fields = asdict(step) | {"reasons": "; ".join(step.reasons)}
    fields |= {key: x for key, x in asdict(time).items() if key not in fields} if time else {}
    return {"step": fields.pop("name"), **fields}


def _int8_record(figures: Int8Row | Int8Totals) -> dict[str, Any]:
    return {f"int8_{key}": value for key, value in asdict(figures).items()}


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.9g}"
    if not isinstance(value, str):
        return value
    value = printable(value)
    return f"'{value}" if _FORMULA.match(value) or _NUMBER_LIKE.match(value) else value
