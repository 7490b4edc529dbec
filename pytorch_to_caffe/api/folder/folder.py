"""Writes a deployment's folder."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from caffe_proto import Array, FormatError, files_in, transaction, write_net

from ...backend.host import host_files, host_readme
from ...diagnostics import ExportError, SaveError
from ...report import Report
from ...targets.bundle import Notes
from .contents import Contents
from .manifest import MANIFEST, Document, read_manifest
from .summary import headline
from .vendor import write_vendor_files

README, REPORT, REFERENCE, HOST = "README.md", "report.json", "reference.npz", "host.py"


def write_folder(
    folder: Path,
    contents: Contents,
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
            write_steps(contents, draft)
            notes = write_vendor_files(contents, draft)
            named = zip(("input", "output"), reference, strict=True)
            arrays = {f"{kind}_{n}": x for kind, group in named for n, x in enumerate(group)}
            np.savez(draft / REFERENCE, **arrays)  # type: ignore[arg-type]
            (draft / REPORT).write_text(report.render("json"), "utf-8")
            (draft / README).write_text("\n".join(_readme(contents, notes)) + "\n", "utf-8")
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


def write_steps(contents: Contents, folder: Path) -> None:
    """Write the nets and the host's share."""
    for name, emitted in contents.nets.items():
        write_net(emitted.net, folder / f"{name}.prototxt", folder / f"{name}.caffemodel")
    for name, content in host_files(contents.plan, contents.target.bundler().buffers).items():
        (folder / name).write_bytes(content)


def _earlier_files(folder: Path) -> list[str]:
    try:
        return read_manifest(folder)["files"]
    except ExportError:
        return []


def _readme(contents: Contents, notes: Notes) -> Iterator[str]:
    yield f"# A deployment for `{contents.target.name}`"
    yield ""
    yield f"It has {headline(contents.steps)}."
    yield f"`{MANIFEST}` lists the steps in order, with each blob's name, shape and layout."
    yield ""
    yield "To check the files, and to see each step's layers and why it is where it is:"
    yield from ["", "```sh", "pytorch-to-caffe verify .", "pytorch-to-caffe report .", "```"]
    if notes.readme:
        yield from ["", "## The chip's share", "", *notes.readme]
    if notes.warnings:
        yield from ["", "## Still missing", "", *(f"- {warning}" for warning in notes.warnings)]
    yield from ["", "## The host's share", ""]
    yield from host_readme(contents.plan, contents.target.bundler().buffers)
