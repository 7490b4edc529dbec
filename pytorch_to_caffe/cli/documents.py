"""What ``--json`` prints. Scripts rely on these keys: add to them, and rename none."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..api.result import Export
from ..diagnostics import Blocker, ExportError
from ..ir.shapes import Shape
from ..verify import Comparison, Verification
from .failures import explain, in_flags
from .loading import Weights

Document = dict[str, Any]

_FORMAT_VERSION = 1


def as_json(document: Document, error: BaseException | None) -> str:
    whole = {"format_version": _FORMAT_VERSION, "ok": error is None, **document}
    whole["error"] = None if error is None else _error(error)
    return json.dumps(whole, indent=2, allow_nan=False) + "\n"


def summary(
    result: Export,
    weights: Weights | None,
    verification: Verification | None = None,
    files: Mapping[str, Path] | None = None,
) -> Document:
    warnings = (result if verification is None else verification).warnings
    return {
        "files": {kind: str(path) for kind, path in (files or {}).items()},
        "net": _net(result),
        "weights": None if weights is None else _weights(weights),
        "verification": None if verification is None else _verification(verification),
        "warnings": [*(weights.warnings if weights else ()), *map(in_flags, warnings)],
    }


def _net(result: Export) -> Document:
    return {
        "name": result.name,
        "target": result.target,
        "layers": sum(layer.type != "Input" for layer in result.net.layer),
        "inputs": _blobs(result.inputs),
        "outputs": _blobs(result.outputs),
        "batch_fixed_by": str(result.batch_fixed_by) if result.fixed_batch else None,
        "segments": [
            {"device": segment.device, "layers": segment.layers, "reasons": segment.reasons}
            for segment in result.segments
        ],
    }


def _blobs(shapes: dict[str, Shape]) -> list[Document]:
    return [{"name": name, "shape": list(shape)} for name, shape in shapes.items()]


def _weights(weights: Weights) -> Document:
    return {"file": str(weights.path), "key": weights.key, "prefix": weights.prefix}


def _verification(verification: Verification) -> Document:
    first = verification.first_divergence
    return {
        "ok": verification.ok,
        "runtime": verification.runtime,
        "samples": verification.samples,
        "tolerance": verification.tolerance,
        "error": _finite(verification.error),
        "first_divergence": None if first is None else _comparison(first),
        "layers": list(map(_comparison, verification.layers)),
    }


def _comparison(row: Comparison) -> Document:
    return asdict(row) | {"error": _finite(row.error), "cosine": _finite(row.cosine)}


def _finite(number: float) -> float | None:
    """JSON has no infinity."""
    return number if math.isfinite(number) else None


def _error(error: BaseException) -> Document:
    blockers = error.blockers if isinstance(error, ExportError) else ()
    return {
        "type": type(error).__name__,
        "message": explain(error),
        "blockers": list(map(_blocker, blockers)),
    }


def _blocker(blocker: Blocker) -> Document:
    origin = blocker.origin
    return {
        "call": origin.call,
        "module": origin.module,
        "location": origin.location,
        "reason": in_flags(blocker.reason),
        "remedy": in_flags(blocker.remedy),
    }
