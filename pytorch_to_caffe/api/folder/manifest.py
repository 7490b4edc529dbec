"""``manifest.json``. docs/deploy.md describes its format, which every later release opens."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from typing_extensions import NotRequired, TypedDict

from ... import targets
from ...data.paths import MANIFEST, MANIFEST_FORMAT, is_inside
from ...diagnostics import ExportError
from ...diagnostics.paths import without_paths
from ...diagnostics.typed import load_typed
from ...estimate import frame_time
from ...ir import Shape
from ...ir.plan import HostStep, Plan, Port, Step
from ...passes.legalize import Arithmetic
from ...quantize.rows import Verdict, as_document
from ...report.steps import step_rows
from ...targets import TARGETS, Target, declare, find_target
from ...tasks import TASKS, Task, find_task
from ..options import OPTIONS, Options

FORMAT_VERSION = 1  # rises when a key goes or changes its meaning

Document = dict[str, Any]

_ARCH_FILE = re.compile(r"arch\s*=[^,]*\.json", re.IGNORECASE)


def recorded(options: Options) -> Document:
    """Write options as JSON. Data and functions are only described."""
    found = {name: getattr(options, name) for name in OPTIONS}
    found["target"] = find_target(options.target).name
    found["task"] = options.task and find_task(options.task).name
    found["converters"] = [str(key) for key in options.converters or ()]
    data = options.calibration
    is_relative = isinstance(data, (str, os.PathLike)) and not Path(data).is_absolute()
    if data is not None and not is_relative:
        found["calibration"] = f"<{type(data).__name__}>"
    return json.loads(json.dumps(found, default=_plain))


def manifest(plan: Plan, target: Target, options: Document, verdict: Verdict | None) -> Document:
    """Describe a deployment. The list of its files is added when they are written."""
    return {
        "format": MANIFEST_FORMAT,
        "format_version": FORMAT_VERSION,
        "name": plan.name,
        "target": without_paths(json.loads(json.dumps(_target(target), default=_plain))),
        "task": plan.task and _task(plan.task),
        "options": without_paths(options),
        "inputs": [_input(plan, position) for position in range(len(plan.inputs))],
        "outputs": [_value(name, plan.shapes[name]) for name in plan.outputs],
        "state": {plan.inputs[n]: plan.outputs[number] for n, number in plan.state.items()},
        "steps": [
            dataclasses.asdict(row) | _step(plan, target, step)
            for step, row in zip(plan.steps, step_rows(plan), strict=True)
        ],
        "verdict": verdict and as_document(verdict),
        "frame_time": frame_time(plan, target).to_dict() if target.is_chip else None,
        "changes": [change.name for change in plan.changes],
        "warnings": without_paths(plan.warnings),
        "advice": plan.advice(),
    }


class UnknownTarget(Target):
    """Stands for a target that cannot be made again. Every vendor's layers are tried."""

    name, arithmetic = "unknown", Arithmetic.INT8


def stored_target(document: Document, folder: Path) -> Target:
    """Make the manifest's target again, and never one with other settings.

    An ``arch.json`` that it names may have changed or gone, so the folder's own copy is read.
    """
    stored = document["target"]
    with suppress(TypeError, KeyError, ExportError):  # such as the settings of another release
        if declaration := stored.get("declaration"):
            base = _ARCH_FILE.sub(lambda _: f"arch={_saved_arch(folder)}", declaration["base"])
            return declare(**declaration | {"base": base})
        if stored["name"] in TARGETS:
            settings = stored["settings"]
            if str(settings.get("arch")).lower().endswith(".json"):
                settings = settings | {"arch": _saved_arch(folder)}
            return type(find_target(stored["name"]))(**settings)
    return UnknownTarget()


def _saved_arch(folder: Path) -> object:
    return targets.Dpu(arch=folder / "arch.json").arch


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
    if not isinstance(document, dict) or document.get("format") != MANIFEST_FORMAT:
        raise ExportError(f"{path} is another program's manifest. Give a folder that deploy wrote.")
    if (version := document.get("format_version")) != FORMAT_VERSION:
        raise ExportError(
            f"{path} has format version {version!r}, and this release reads version "
            f"{FORMAT_VERSION}. Upgrade pytorch_to_caffe."
        )
    load_typed(_Manifest, document, f"The manifest {path}", extra="ignore")
    nets = [step for step in document["steps"] if step["device"] == "chip"]
    load_typed(list[_Net], nets, f"The list of nets in {path}", extra="ignore")
    for name in [*document["files"], *(net["name"] for net in nets)]:
        if not is_inside(name):
            raise ExportError(f"{path} is damaged: {name!r} is no file inside the folder.")
    return document


# What the readers rely on.
class _Named(TypedDict):
    name: str


class _Value(_Named):
    shape: list[int]


class _Port(_Value):
    blob: str


class _Net(TypedDict):
    inputs: list[_Port]
    outputs: list[_Port]


class _Step(TypedDict):
    name: str
    device: str
    inputs: list[_Value]
    outputs: list[_Value]


class _Manifest(TypedDict):
    name: str
    target: _Named
    inputs: list[_Value]
    outputs: list[_Value]
    steps: list[_Step]
    changes: list[str]
    warnings: list[str]
    files: list[str]
    checksums: NotRequired[dict[str, str]]


def _target(target: Target) -> Document:
    declaration = getattr(target, "declaration", None)
    has_settings = dataclasses.is_dataclass(target) and not declaration
    settings = _plain(target) if has_settings else {}
    return {"name": target.name, "settings": settings, "declaration": declaration}


def _task(task: Task) -> Document:
    """Describe a task. One of the user's own is only named."""
    is_built_in = type(task) in TASKS.values()
    settings = json.loads(json.dumps(vars(task), default=_plain)) if is_built_in else None
    return {"name": task.name, "settings": settings}


def _step(plan: Plan, target: Target, step: Step) -> Document:
    shapes = plan.shapes
    if isinstance(step, HostStep):
        return {
            "inputs": [_value(name, shapes[name]) for name in step.reads],
            "outputs": [_value(name, shapes[name]) for name in step.writes],
            "done_by_chip": step.done_by_chip,
        }
    normalization, bundler = step.normalization, target.bundler()
    inputs = [_port(port, bundler.input_layout) for port in step.inputs]
    outputs = [_port(port, bundler.output_layout) for port in step.outputs]
    quantized = bundler.quantized_files(step.name, step.graph) if plan.grids else {}
    if plan.grids and quantized:
        blobs = [*step.graph.inputs, *step.graph.outputs]
        for port, blob in zip([*inputs, *outputs], blobs, strict=True):
            port["position"] = plan.grids.blobs[blob].step_position
    return {
        "inputs": inputs,
        "outputs": outputs,
        "prototxt": f"{step.name}.prototxt",
        "caffemodel": f"{step.name}.caffemodel",
        **quantized,
        "normalization": normalization and dataclasses.asdict(normalization),
    }


def _input(plan: Plan, position: int) -> Document:
    name, meaning = plan.inputs[position], plan.preprocess.get(position)
    return _value(name, plan.shapes[name]) | {"meaning": meaning and meaning.to_dict()}


def _value(name: str, shape: Shape) -> Document:
    return {"name": name, "shape": shape, "layout": "row-major"}


def _port(port: Port, chip_layout: str) -> Document:
    layouts = ("NCHW", chip_layout) if len(port.shape) == 4 else ("row-major", "row-major")
    names = {"name": port.value, "blob": port.blob, "shape": port.shape}
    return names | dict(zip(("layout", "chip_layout"), layouts, strict=True))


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
