"""Finds the export that made a prototxt, so that its inner layers can be compared too."""

from __future__ import annotations

import itertools
import re
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from caffe_proto import Net

from ..api.export import Export
from ..diagnostics import VerificationError
from ..runtimes import Files
from .job import Job


def export_like(files: Files, job: Job) -> Export:
    """Flags that were given hold. If no export has the saved layers, the likeliest is returned."""
    try:
        saved = files.structure
    except VerificationError:  # only an export can read its custom layers, or tell of damage
        return job.export()
    exports = (_with_saved_names(saved, job, style) for style in _styles(saved, job.flags))
    likeliest = next(exports)
    alike = (e for e in itertools.chain([likeliest], exports) if _same(e.net, saved.message))
    return next(alike, likeliest)


def _styles(saved: Net, flags: Namespace) -> Iterator[dict[str, Any]]:
    blobs = [*saved.inputs, *(top for layer in saved.message.layer for top in layer.top)]
    classic = flags.classic_names or any(re.fullmatch(r"(\w+_)?blob\d+", blob) for blob in blobs)
    for optimize in [not classic, classic] if flags.optimize is None else [flags.optimize]:
        yield {"classic_names": classic, "optimize": optimize}


def _with_saved_names(saved: Net, job: Job, style: dict[str, Any]) -> Export:
    options = {**style, "name": job.flags.name or saved.message.name}
    if not job.flags.input_names and len(saved.inputs) == len(list(job.inputs)):
        options["input_names"] = list(saved.inputs)
    result = job.export(**options)
    if job.flags.output_names or _types(result.net) != _types(saved.message):
        return result
    # Blob for blob, since a net need not write its outputs in the order that the model returns.
    renamed = dict(zip(_tops(result.net), _tops(saved.message), strict=True))
    names = [renamed[name] for name in result.output_names]
    return result if names == result.output_names else job.export(**options, output_names=names)


def _same(first: Any, second: Any) -> bool:
    return _types(first) == _types(second) and _tops(first) == _tops(second)


def _types(net: Any) -> list[tuple[str, int]]:
    return [(layer.type, len(layer.top)) for layer in net.layer]


def _tops(net: Any) -> list[str]:
    return [top for layer in net.layer for top in layer.top]
