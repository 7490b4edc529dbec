"""A deployment's folder, opened without the model."""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from caffe_proto import Array

from ... import runtimes
from ...diagnostics import ExportError, VerificationError
from ...quantize.rows import Agreement, Int8Row
from ...report import Call, LayerRow, Report, StepRow
from ...report.build import report_of
from ...verify import MismatchError, Verification
from ...verify.comparison import compare
from .folder import HOST, REFERENCE, REPORT
from .manifest import read_manifest, stored_target
from .report import by_row
from .running import SavedNets, run_host, tolerance_of

StrPath = str | os.PathLike[str]
T = TypeVar("T")


class SavedDeployment:
    """A folder that ``Deployment.save`` wrote. Running or verifying it executes its ``host.py``."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder)
        self.manifest = read_manifest(self.folder)
        self._target = stored_target(self.manifest)

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in self.manifest["files"]]

    def forward(self, runtime: str = "builtin") -> SavedNets:
        """Give the ``forward`` that ``host.run`` takes. It runs each net from its files."""
        nets = (step for step in self.manifest["steps"] if step["device"] == "chip")
        outputs = {s["name"]: {p["blob"]: tuple(p["shape"]) for p in s["outputs"]} for s in nets}
        return SavedNets(self.folder, outputs, runtime, self._target)

    def run(self, *inputs: Array, runtime: str = "builtin") -> list[Array]:
        return run_host(self.folder / HOST, self.forward(runtime), inputs)

    def verify(
        self, runtime: str | None = None, *, tolerance: float | None = None, check: bool = True
    ) -> Verification:
        """Run the files on the stored input, and compare with the stored outputs."""
        runtime = runtime or (runtimes.default_runtime(t) if (t := self._target) else "builtin")
        tolerance, nets = tolerance_of(runtime, tolerance), self.forward(runtime)
        inputs, expected = self._reference()
        got = run_host(self.folder / HOST, nets, inputs)
        if len(got) != len(expected):
            raise VerificationError(f"{HOST} gives {len(got)} outputs, not {len(expected)}.")
        writers = {top: row for row in self.report().layers for top in row.tops}
        names = [output["name"] for output in self.manifest["outputs"]]
        if not writers.keys() >= set(names):
            raise VerificationError(f"{self.folder / REPORT} belongs to another deployment.")
        rows = [
            compare(name, writers[name].name, writers[name].module, *pair)
            for name, *pair in zip(names, got, expected, strict=True)
        ]
        warnings = [*self.manifest["warnings"], *nets.notes]
        if changes := ", ".join(self.manifest["changes"]):
            warnings.append(f"The files were compared with the model as it is after {changes}.")
        first = next((row for row in rows if row.error > tolerance), None)
        result = Verification(runtime, 1, tolerance, rows, rows, first, warnings)
        if check and not result.ok:
            raise MismatchError(result)
        return result

    def report(
        self,
        *,
        depth: int | None = None,
        timings: StrPath | Mapping[str, float] | None = None,
        verification: Verification | None = None,
    ) -> Report:
        """Give the report that was saved with the folder. The arguments are ``Export.report``'s."""
        path = self.folder / REPORT
        try:
            stored = json.loads(path.read_bytes())
            layers = list(map(_layer, stored["layers"]))
            types = {module["path"]: module["type"] for module in stored["modules"]}
            more = {
                "steps": [_row(StepRow, row) for row in stored["steps"]],
                "advice": stored["advice"],
                "agreement": [_row(Agreement, row) for row in stored["agreement"]],
            }
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ExportError(_unreadable(path, error)) from None
        name, target = self.manifest["name"], self.manifest["target"]["name"]
        checked = None if verification is None else by_row(verification, layers)
        return report_of(name, target, types, layers, depth, timings, checked, **more)

    def _reference(self) -> list[list[Array]]:
        path = self.folder / REFERENCE
        try:
            with np.load(path) as stored:
                counts = {kind: len(self.manifest[f"{kind}s"]) for kind in ("input", "output")}
                return [[stored[f"{kind}_{n}"] for n in range(counts[kind])] for kind in counts]
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise VerificationError(_unreadable(path, error)) from None


def _unreadable(path: Path, error: Exception) -> str:
    return (
        f"Cannot read {path}: {getattr(error, 'strerror', None) or error}. Deploy the model again."
    )


def _row(kind: type[T], stored: Mapping[str, Any]) -> T:
    """Read a row of the report. Keys of later releases are left out."""
    known = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{key: value for key, value in stored.items() if key in known})


def _layer(stored: dict[str, Any]) -> LayerRow:
    int8 = {
        k: float(v) if v in ("inf", "-inf", "nan") else v for k, v in (stored["int8"] or {}).items()
    }
    nested = {
        "origin": _row(Call, stored["origin"]),
        "absorbed": [_row(Call, call) for call in stored["absorbed"]],
        "shapes": list(map(tuple, stored["shapes"])),
        "int8": _row(Int8Row, int8) if int8 else None,
    }
    return _row(LayerRow, stored | nested)
