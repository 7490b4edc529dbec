"""Writes a deployment's folder."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from caffe_proto import Array, FormatError, files_in, transaction

from ...backend.files import write_steps
from ...backend.host import host_readme
from ...diagnostics import ExportError, SaveError
from ...ir import Plan
from ...report import Report
from ...report.steps import headline, step_rows
from ...targets import Target
from ...targets.bundle import Notes
from .manifest import MANIFEST, Document, read_manifest
from .stored_plan import write_plan
from .vendor import write_vendor_files

README, REPORT, REFERENCE = "README.md", "report.json", "reference.npz"


def write_folder(
    folder: Path,
    plan: Plan,
    target: Target,
    manifest: Document,
    report: Report,
    reference: tuple[Sequence[Array], Sequence[Array]],
) -> list[str]:
    """Write everything or nothing, and return the vendor's warnings.

    ``reference`` holds the inputs and the outputs of one pass.
    """
    try:
        with transaction() as saving:
            draft = saving.draft_folder(folder)
            write_steps(plan, draft, target.bundler().buffers)
            write_plan(plan, draft)
            notes = write_vendor_files(plan, target.bundler(), draft)
            named = zip(("input", "output"), reference, strict=True)
            arrays = {f"{kind}_{n}": x for kind, group in named for n, x in enumerate(group)}
            np.savez(draft / REFERENCE, **arrays)  # type: ignore[arg-type]
            (draft / REPORT).write_text(report.render("json"), "utf-8")
            (draft / README).write_text("\n".join(_readme(plan, target, notes)) + "\n", "utf-8")
            manifest = manifest | {"files": [*files_in(draft), MANIFEST]}
            (draft / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")
            saving.replace_in(folder, draft, _earlier_files(folder))
    except ExportError:
        raise
    except FormatError as error:
        raise ExportError(str(error)) from None
    except (OSError, ValueError) as error:
        raise SaveError.of([folder], error) from None
    return notes.warnings


def _earlier_files(folder: Path) -> list[str]:
    try:
        return read_manifest(folder)["files"]
    except ExportError:
        return []


def _readme(plan: Plan, target: Target, notes: Notes) -> Iterator[str]:
    yield f"# A deployment for `{plan.target}`"
    yield ""
    yield f"It has {headline(step_rows(plan))}."
    yield f"`{MANIFEST}` lists the steps in order, with each blob's name, shape and layout."
    yield ""
    yield "To check the files, and to see each step's layers and why it is where it is:"
    yield from ["", "```sh", "pytorch-to-caffe verify .", "pytorch-to-caffe report .", "```"]
    if notes.readme:
        yield from ["", "## The chip's share", "", *notes.readme]
    if notes.warnings:
        yield from ["", "## Still missing", "", *(f"- {warning}" for warning in notes.warnings)]
    yield from ["", "## The host's share", ""]
    yield from host_readme(plan, target.bundler().buffers)
