"""The report as JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from ..verify import Verification
from .rows import ReportData

FORMAT_VERSION = 1  # rises when a key goes or changes its meaning


def as_json(report: ReportData, indent: int | None = 2) -> str:
    verification = report.verification
    document = {
        "format_version": FORMAT_VERSION,
        "name": report.name,
        "target": report.target,
        "total": _plain(report.total),
        "verification": None if verification is None else _verdict(verification),
        "notes": report.notes,
        "advice": report.advice,
        "steps": list(map(_plain, report.steps)),
        "verdict": report.verdict and _plain(report.verdict),
        "agreement": list(map(_plain, report.agreement)),
        "worst_samples": list(map(_plain, report.worst_samples)),
        "pictures": list(map(_plain, report.pictures)),
        "warnings": report.warnings,
        "frame_time": report.frame_time and report.frame_time.to_dict(),
        "unmatched": [{"name": name, "time_ms": ms} for name, ms in report.unmatched.items()],
        "depth": report.depth,
        "totals": list(map(_plain, report.totals)),
        "modules": list(map(_plain, report.modules)),
        "layers": list(map(_plain, report.layers)),
    }
    return json.dumps(document, indent=indent, allow_nan=False) + "\n"


def _verdict(verification: Verification) -> dict[str, Any]:
    first = verification.first_divergence
    return _strict(
        [
            ("ok", verification.ok),
            ("runtime", verification.runtime),
            ("samples", verification.samples),
            ("tolerance", verification.tolerance),
            ("error", verification.error),
            ("first_divergence", first and _plain(first)),
            ("warnings", verification.warnings),
            ("links", list(map(_plain, verification.links))),
        ]
    )


def _plain(row: Any) -> dict[str, Any]:
    return asdict(row, dict_factory=_strict)


def _strict(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """JSON has no infinity, and null would hide the worst errors among the unmeasured."""
    return {
        key: str(value) if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in fields
    }
