"""Reads the parts of a saved folder: its Plan, its reference values and its report."""

from __future__ import annotations

import functools
import json
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from caffe_proto import Net

from ...diagnostics import THE_MODEL, VerificationError
from ...diagnostics.typed import load_typed
from ...ir import Blob, Graph, HostStep, NetStep, Node, Plan, Step, ops
from ...quantize.rows import Agreement, SampleRow, Verdict
from ...report.build import Inventory
from ...report.rows import LayerRow, ModuleRow, StepRow
from ...runtimes import Files
from ...targets import Target
from .folder import REFERENCE, REPORT
from .manifest import Document
from .stored_plan import PLAN, UnknownTypeError, read_plan


@dataclass
class _StoredReport:
    layers: list[LayerRow]
    modules: list[ModuleRow]
    steps: list[StepRow]
    advice: list[str]
    agreement: list[Agreement]
    verdict: Verdict | None = None
    worst_samples: list[SampleRow] = field(default_factory=list)


def read_inventory(folder: Path) -> Inventory:
    with _reading(path := folder / REPORT):
        document = json.loads(path.read_bytes())
    stored = load_typed(_StoredReport, document, str(path), extra="ignore")
    types = {module.path: module.type for module in stored.modules}
    measured = stored.agreement, stored.verdict, stored.worst_samples
    return Inventory(stored.layers, types, stored.steps, stored.advice, *measured)


def read_reference(folder: Path, plan: Plan) -> tuple[list[Tensor], list[Tensor]]:
    """Give the inputs of one pass, and the outputs that they must give."""
    with _reading(path := folder / REFERENCE), np.load(path) as stored:
        inputs = [torch.from_numpy(stored[f"input_{n}"]) for n in range(len(plan.inputs))]
        return inputs, [torch.from_numpy(stored[f"output_{n}"]) for n in range(len(plan.outputs))]


def plan_in(folder: Path, manifest: Document, target: Target) -> Plan:
    """Give the folder's Plan. Without stored graphs, each step is known only from outside."""

    @functools.cache
    def net_of(stem: str) -> Net:
        return Files(
            folder / f"{stem}.prototxt", folder / f"{stem}.caffemodel", None, target
        ).read()

    plan = None
    if PLAN in manifest["files"]:
        target.int8()  # this imports the types of its grids
        with suppress(UnknownTypeError), _reading(folder / PLAN):
            plan = read_plan(folder, net_of)
    return replace(
        plan or _outline(folder, manifest),
        name=manifest["name"],
        target=manifest["target"]["name"],
        warnings=manifest["warnings"],
        advice=lambda: manifest.get("advice", []),
    )


def _outline(folder: Path, manifest: Document) -> Plan:
    writers = {top: row for row in read_inventory(folder).layers for top in row.tops}

    def step_of(step: Document) -> Step:
        inputs, outputs = (
            [Blob(tuple(port["shape"]), name=port.get("blob", port["name"])) for port in ports]
            for ports in (step["inputs"], step["outputs"])
        )
        written: dict[str, list[Blob]] = {}
        for value, blob in zip(_names(step["outputs"]), outputs, strict=True):
            written.setdefault(writers[value].name, []).append(blob)
        nodes = [
            Node(ops.Opaque(tuple(b.shape for b in blobs)), inputs, blobs, THE_MODEL, name=name)
            for name, blobs in written.items()
        ]
        cls = NetStep if step["device"] == "chip" else HostStep
        values = _names(step["inputs"]), _names(step["outputs"])
        return cls(step["name"], Graph(inputs, nodes, outputs), *values)

    with _reading(folder / REPORT):
        steps = list(map(step_of, manifest["steps"]))
    values = [value for step in manifest["steps"] for value in step["outputs"]]
    values += [*manifest["inputs"], *manifest["outputs"]]
    shapes = {value["name"]: tuple(value["shape"]) for value in values}
    inputs, outputs = _names(manifest["inputs"]), _names(manifest["outputs"])
    return Plan(inputs, steps, outputs, shapes, is_deployment=True, batch_fixed_by=THE_MODEL)


def _names(values: Sequence[Document]) -> list[str]:
    return [value["name"] for value in values]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise VerificationError(f"Cannot read {path}: {cause}. Deploy the model again.") from None
