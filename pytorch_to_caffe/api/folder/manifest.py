"""``manifest.json``. docs/deploy.md describes its format, which every later release opens."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from ...diagnostics import ExportError
from ...ir import Shape
from ...ir.plan import NetStep, Port, Step, reads, writes
from ...targets import TARGETS, Target, declare, find_target
from ..options import OPTIONS, Options
from .contents import Contents

MANIFEST = "manifest.json"
FORMAT = "pytorch_to_caffe deployment"
FORMAT_VERSION = 1  # rises when a key goes or changes its meaning

Document = dict[str, Any]


def recorded(options: Options) -> Document:
    """Write options as JSON. Data and functions are only described."""
    found = {name: getattr(options, name) for name in OPTIONS}
    found["target"] = find_target(options.target).name
    found["converters"] = [str(key) for key in options.converters or ()]
    if options.calibration is not None and not isinstance(options.calibration, (str, os.PathLike)):
        found["calibration"] = f"<{type(options.calibration).__name__}>"
    return json.loads(json.dumps(found, default=_plain))


def manifest(contents: Contents, advice: Sequence[str], changes: Iterable[str]) -> Document:
    """Describe a deployment. The list of its files is added when they are written."""
    plan = contents.plan
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "name": contents.name,
        "target": json.loads(json.dumps(_target(contents.target), default=_plain)),
        "options": contents.options,
        "inputs": [_value(name, plan.shapes[name]) for name in plan.inputs],
        "outputs": [_value(name, plan.shapes[name]) for name in plan.outputs],
        "steps": [
            dataclasses.asdict(row) | _step(contents, step)
            for step, row in zip(plan.steps, contents.steps, strict=True)
        ],
        "changes": list(changes),
        "warnings": contents.warnings,
        "advice": list(advice),
    }


def stored_target(document: Document) -> Target | None:
    """Make the manifest's target again. None if its class is the user's own."""
    stored = document["target"]
    with suppress(TypeError, KeyError, ExportError):  # such as the settings of another release
        if stored.get("declaration"):
            return declare(**stored["declaration"])
        if stored["name"] in TARGETS:
            return type(find_target(stored["name"]))(**stored["settings"])
    return find_target(stored["name"]) if stored["name"] in TARGETS else None


def read_manifest(folder: Path) -> Document:
    """Read a folder's manifest, and check what the readers rely on."""
    path = folder / MANIFEST
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise ExportError(
            f"Cannot read {path}: {error.strerror}. Give a folder that deploy wrote."
        ) from None
    except (ValueError, RecursionError) as error:
        raise ExportError(f"{path} is not valid JSON: {error}. Deploy the model again.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ExportError(f"{path} is another program's manifest. Give a folder that deploy wrote.")
    if (version := document.get("format_version")) != FORMAT_VERSION:
        raise ExportError(
            f"{path} has format version {version!r}, and this release reads version "
            f"{FORMAT_VERSION}. Upgrade pytorch_to_caffe."
        )
    problem = _problem(document, _REQUIRED, "it")
    nets = [] if problem else [step for step in document["steps"] if step["device"] == "chip"]
    if problem := problem or _problem(nets, _NETS, "its nets"):
        raise ExportError(f"{path} is damaged: {problem}. Deploy the model again.")
    for name in [*document["files"], *(net["name"] for net in nets)]:
        parts = PurePosixPath(name).parts
        if not parts or parts[0].startswith("/") or ".." in parts:
            raise ExportError(f"{path} is damaged: {name!r} is no file inside the folder.")
    return document


_VALUES = [{"name": str, "shape": [int]}]
_NETS = [{"outputs": [{"blob": str}]}]
_REQUIRED = {
    "name": str,
    "target": {"name": str},
    "inputs": _VALUES,
    "outputs": _VALUES,
    "steps": [{"name": str, "device": str, "inputs": _VALUES, "outputs": _VALUES}],
    "changes": [str],
    "warnings": [str],
    "files": [str],
}


def _problem(found: Any, form: Any, place: str) -> str | None:
    """Compare a document with a form, in which a list of one item stands for any list of such."""
    kind: Any = form if isinstance(form, type) else type(form)
    if not isinstance(found, kind):
        return f"{place} is missing or of the wrong kind"
    if isinstance(form, dict):
        inner = [(found.get(key), form[key], repr(key)) for key in form]
    else:
        inner = [(x, form[0], f"an item of {place}") for x in found] if type(form) is list else []
    return next(filter(None, (_problem(*one) for one in inner)), None)


def _target(target: Target) -> Document:
    declaration = getattr(target, "declaration", None)
    has_settings = dataclasses.is_dataclass(target) and not declaration
    settings = _plain(target) if has_settings else {}
    return {"name": target.name, "settings": settings, "declaration": declaration}


def _step(contents: Contents, step: Step) -> Document:
    shapes = contents.plan.shapes
    if not isinstance(step, NetStep):
        return {
            "inputs": [_value(name, shapes[name]) for name in reads(step)],
            "outputs": [_value(name, shapes[name]) for name in writes(step)],
            "done_by_chip": step.done_by_chip,
        }
    normalization, layout = contents.normalization_of(step), contents.target.bundler().layout
    return {
        "inputs": [_port(port, layout) for port in step.inputs],
        "outputs": [_port(port, layout) for port in step.outputs],
        "prototxt": f"{step.name}.prototxt",
        "caffemodel": f"{step.name}.caffemodel",
        "normalization": normalization and dataclasses.asdict(normalization),
    }


def _value(name: str, shape: Shape) -> Document:
    return {"name": name, "shape": shape, "layout": "row-major"}


def _port(port: Port, chip_layout: str) -> Document:
    layouts = ("NCHW", chip_layout) if len(port.shape) == 4 else ("row-major", "row-major")
    ends = {"name": port.value, "blob": port.blob, "shape": port.shape}
    return ends | dict(zip(("layout", "chip_layout"), layouts, strict=True))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {
            field.name: getattr(value, field.name)
            for field in dataclasses.fields(value)
            if field.init
        }
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Iterable) else str(value)
