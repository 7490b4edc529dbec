"""The manifest's checksums, which tell whether a folder's files are still as they were saved."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from caffe_proto import files_in

from ...backend.folders import Checksums, checksum, checksums
from ...data.text import read_text
from ...diagnostics import VerificationError
from ...diagnostics.wording import listed
from ...verify import Verification
from .manifest import MANIFEST, Document, read_manifest

_EDITABLE = {"arch.json": "{", "compile.sh": "#!", "Makefile": "#"}
"""The files that users adapt to their board and their tools, and how each starts."""


class DamageError(VerificationError):
    """Files of a deployment are missing, or have changed since they were saved."""


def with_checksums(manifest: Document, folder: Path) -> Document:
    """Add the list of a folder's files to its manifest, with their checksums and its own."""
    names = files_in(folder)
    manifest = manifest | {"files": [*names, MANIFEST], "checksums": checksums(folder, names)}
    manifest["checksums"][MANIFEST] = _own_checksum(manifest)
    return manifest


def saved_checksums(folder: Path, manifest: Document) -> Checksums:
    """Give the checksum that each listed file had when it was saved, as far as that is known."""
    recorded = manifest.get("checksums", {})
    is_intact = recorded.get(MANIFEST) == _own_checksum(manifest)
    own = checksum(folder / MANIFEST) if is_intact else None
    return {name: recorded.get(name) for name in manifest["files"]} | {MANIFEST: own}


def with_files_checked(verification: Verification, folder: Path) -> Verification:
    """Extend the verification of a folder's values to all of its files.

    Raises:
        DamageError: If the values match, and yet a file is missing or has changed.
    """
    try:
        warnings = check_files(folder)
    except DamageError as error:
        if verification.ok:
            raise
        warnings = [error.message]  # the mismatch says more: it names the layer
    return replace(verification, warnings=[*verification.warnings, *warnings])


def check_files(folder: Path) -> list[str]:
    """Check that each listed file is there and unchanged. Return warnings about harmless edits."""
    manifest = read_manifest(folder)
    saved = saved_checksums(folder, manifest)
    found = checksums(folder, saved)
    has_checksums = "checksums" in manifest
    changed = [name for name in found if has_checksums and found[name] != saved[name]]
    edited = [name for name in changed if name in editable_files(folder)]
    faults = {
        "Missing": [name for name in saved if name not in found],
        "Changed": [name for name in changed if name not in edited],
    }
    if said := " ".join(f"{fault}: {listed(names)}." for fault, names in faults.items() if names):
        raise DamageError(
            f"{folder} is not as it was saved. {said} Restore the files, or deploy the model again."
        )
    if not has_checksums:
        return ["The folder has no checksums, so a change to a file that was not run goes unseen."]
    return [f"{name} was edited after saving, and the edit was not checked." for name in edited]


def editable_files(folder: Path) -> list[str]:
    """Name the files that users may edit, if they are there and not ruined."""
    found = []
    for name, start in _EDITABLE.items():
        with suppress(OSError, ValueError):
            found += [name] if read_text(folder / name).lstrip().startswith(start) else []
    return found


def _own_checksum(manifest: Document) -> str:
    """Hash a manifest's content, whatever its spacing, without its own entry."""
    others = {name: x for name, x in manifest.get("checksums", {}).items() if name != MANIFEST}
    text = json.dumps(manifest | {"checksums": others}, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
