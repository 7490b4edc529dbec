"""What ``--json`` prints. Scripts rely on these keys: add to them, and rename none."""

from __future__ import annotations

from dataclasses import asdict, replace

from ..api.export import Export
from ..api.result import Result
from ..diagnostics.wording import json_number
from ..ir.shapes import Shape
from ..quantize.rows import Verdict, as_document
from ..verify import Comparison, Verification
from .loading import Weights
from .outcome import Document
from .style import for_command


def export(result: Export) -> Document:
    return {"net": _net(result), **changes(result)}


def changes(result: Result) -> Document:
    """Describe what was changed on purpose in an export or a deployment."""
    smoothing, tuning = result.smoothing, result.tuning
    figures = smoothing and smoothing._asdict() | {"change": json_number(smoothing.change)}
    return {
        "smoothing": figures and figures | {"message": str(smoothing)},
        "tuning": tuning and tuning.to_dict() | {"message": str(tuning)},
    }


def _net(result: Export) -> Document:
    return {
        "name": result.name,
        "target": result.target,
        "layers": sum(layer.type != "Input" for layer in result.net.layer),
        "inputs": blobs(result.inputs),
        "outputs": blobs(result.outputs),
        "batch_fixed_by": str(result.batch_fixed_by) if result.fixed_batch else None,
        "segments": [
            {"device": segment.device, "layers": segment.layers, "reasons": segment.reasons}
            for segment in result.segments
        ],
    }


def blobs(shapes: dict[str, Shape]) -> list[Document]:
    return [{"name": name, "shape": list(shape)} for name, shape in shapes.items()]


def weights(weights: Weights) -> Document:
    return {"file": str(weights.path), "key": weights.key, "prefix": weights.prefix}


def verdict(verdict: Verdict) -> Document:
    """Describe a verdict, with its options named as flags."""
    advice, notes = (list(map(for_command, texts)) for texts in (verdict.advice, verdict.notes))
    message = for_command(verdict.message)
    return as_document(replace(verdict, message=message, advice=advice, notes=notes))


def verification(verification: Verification) -> Document:
    first = verification.first_divergence
    return {
        "ok": verification.ok,
        "runtime": verification.runtime,
        "samples": verification.samples,
        "tolerance": verification.tolerance,
        "error": json_number(verification.error),
        "first_divergence": None if first is None else _comparison(first),
        "layers": list(map(_comparison, verification.layers)),
        "links": [
            asdict(link) | {"value": json_number(link.value), "limit": json_number(link.limit)}
            for link in verification.links
        ],
    }


def _comparison(row: Comparison) -> Document:
    return asdict(row) | {"error": json_number(row.error), "cosine": json_number(row.cosine)}
