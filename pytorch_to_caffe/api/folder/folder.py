"""Writes a deployment's folder."""

from __future__ import annotations

import glob
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from caffe_proto import BACKUP_SUFFIX, Array, FormatError, Transaction, transaction

from ...backend.files import write_steps
from ...backend.folders import replace_folder
from ...backend.host import host_readme
from ...diagnostics import ExportError, SaveError
from ...ir import Plan
from ...report import Report
from ...report.steps import headline, step_rows
from ...targets import Target
from ...targets.bundle import Notes
from .board import APP, write_board
from .checksums import editable_files, saved_checksums, with_checksums
from .manifest import MANIFEST, Document, read_manifest, stored_target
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
    """Write everything or nothing, and return warnings about the vendor's and the user's files.

    ``reference`` holds the inputs and the outputs of one pass.
    """
    images = plan.calibration and plan.calibration.paths
    try:
        with transaction(keep=images or ()) as saving:
            draft = saving.draft_folder(folder)
            write_steps(plan, draft, target.bundler().buffers)
            write_plan(plan, draft)
            notes = write_vendor_files(plan, target.bundler(), draft)
            app = write_board(plan, target, draft, list(map(torch.tensor, reference[0])))
            named = zip(("input", "output"), reference, strict=True)
            arrays = {f"{kind}_{n}": x for kind, group in named for n, x in enumerate(group)}
            np.savez(draft / REFERENCE, **arrays)  # type: ignore[arg-type]
            (draft / REPORT).write_text(report.render("json"), "utf-8")
            (draft / README).write_text(
                "\n".join(_readme(plan, target, notes, report, app)) + "\n", "utf-8"
            )
            manifest = with_checksums(manifest, draft)
            (draft / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")
            warnings = _replace(saving, folder, draft, manifest, target)
    except ExportError:
        raise
    except FormatError as error:
        raise ExportError(str(error)) from None
    except (OSError, ValueError) as error:
        raise SaveError.of([folder], error) from None
    return [*notes.warnings, *warnings]


def _replace(
    saving: Transaction, folder: Path, draft: Path, manifest: Document, target: Target
) -> list[str]:
    """Put the draft in the place of the folder's earlier deployment, if it has one."""
    try:
        earlier = read_manifest(folder)
    except ExportError:
        return replace_folder(saving, folder, draft, {}, MANIFEST)
    outdated: set[str] = set()
    if _substance(earlier) != _substance(manifest):
        outdated.update(_products(folder, earlier, stored_target(earlier, folder)))
        outdated.update(_products(folder, manifest, target))
    saved, editable = saved_checksums(folder, earlier), editable_files(folder)
    return replace_folder(
        saving, folder, draft, saved, MANIFEST, editable, sorted(outdated - {*saved})
    )


def _substance(manifest: Document) -> Document:
    """Give the checksums without those of the files that only describe the deployment."""
    recorded = manifest.get("checksums", {})
    return {name: recorded[name] for name in recorded.keys() - {README, REPORT, MANIFEST}}


def _products(folder: Path, manifest: Document, target: Target) -> list[str]:
    """Find the files that ``make`` and the vendor's tool have made from nets of these names."""
    stems = [glob.escape(step["name"]) for step in manifest["steps"] if step["device"] == "chip"]
    patterns = [pattern.format(stem) for pattern in target.bundler().products for stem in stems]
    paths = (path for pattern in (*patterns, APP) for path in folder.glob(pattern))
    found = (path for path in paths if path.is_file() and path.suffix != BACKUP_SUFFIX)
    return [path.relative_to(folder).as_posix() for path in found]


def _readme(
    plan: Plan, target: Target, notes: Notes, report: Report, app: list[str]
) -> Iterator[str]:
    yield f"# A deployment for `{plan.target}`"
    yield ""
    yield f"It has {headline(step_rows(plan))}."
    yield f"`{MANIFEST}` lists the steps in order, with each blob's name, shape and layout."
    yield from ["", report.verdict.message] if report.verdict else ()
    yield from ["", str(report.frame_time)] if report.frame_time else ()
    yield ""
    yield "To check the files, and to see each step's layers and why it is where it is:"
    yield from ["", "```sh", "pytorch-to-caffe verify .", "pytorch-to-caffe report .", "```"]
    yield from ["", "## The program", "", *app]
    if notes.readme:
        yield from ["", "## The chip's share", "", *notes.readme]
    if notes.warnings:
        yield from ["", "## Still missing", "", *(f"- {warning}" for warning in notes.warnings)]
    yield from ["", "## The host's share", ""]
    yield from host_readme(plan, target.bundler().buffers)
