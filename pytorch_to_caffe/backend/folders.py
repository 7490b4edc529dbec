"""Saves a folder over an earlier one, and loses nothing that is the user's.

Checksums tell which files are still as an earlier save wrote them. Only those are deleted.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from caffe_proto import Transaction, files_in

from ..data.paths import RECORD, recorded_files
from ..diagnostics.wording import listed

Checksums = Mapping[str, str | None]
"""The SHA-256 of files, by their paths from a folder. None where it is not known."""

_CHUNK = 1 << 20


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


def checksums(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """Give the checksum of each of these files that exists."""
    return {name: checksum(folder / name) for name in names if (folder / name).is_file()}


def replace_folder(
    saving: Transaction,
    folder: Path,
    draft: Path,
    earlier: Checksums,
    record: str,
    editable: Collection[str] = (),
    outdated: Collection[str] = (),
) -> list[str]:
    """Put a draft's files in the place of the earlier ones. Return warnings about the user's files.

    Args:
        saving: The transaction that gave the draft.
        folder: Where the files go.
        draft: The folder that holds the new files.
        earlier: What the earlier save wrote. A file that differs from that is set aside.
        record: The file that lists the others.
        editable: Files whose edits stay in place, as long as the draft brings nothing new for them.
        outdated: Files that were made from the earlier ones. They are set aside too.
    """
    found, new = checksums(folder, _not_linked(folder, earlier)), checksums(draft, earlier)
    outdated = _not_linked(folder, outdated)
    edited = [name for name in found if found[name] not in (earlier[name], new.get(name))]
    kept = [name for name in edited if name in editable and name in new]
    kept = [name for name in kept if new[name] == earlier[name]]
    for name in kept:
        (draft / name).unlink()
    moved = [name for name in edited if name not in kept]
    backups = {name: saving.set_aside(folder / name).name for name in [*moved, *outdated]}
    saving.replace_in(folder, draft, found.keys() - {*edited}, record)

    warnings = [f"Your edit of {name} was kept." for name in kept]
    causes = {"may hold edits of yours": moved, "were made from the earlier nets": outdated}
    for cause, names in causes.items():
        if names:
            renames = listed(f"{name} to {backups[name]}" for name in names)
            warnings.append(f"These files in {folder} {cause}, and were renamed: {renames}.")
    return warnings


def _not_linked(folder: Path, names: Iterable[str]) -> list[str]:
    """Leave out the files behind a link. They lie elsewhere, and are not this folder's."""
    root = folder.resolve()
    return [name for name in names if (root / name).resolve() == root / name]


def replace_recorded(
    saving: Transaction, folder: Path, draft: Path, unrecorded: Iterable[str]
) -> list[str]:
    """Do as ``replace_folder``, for a folder that keeps its checksums in a hidden file.

    ``unrecorded`` names the files of an earlier save that left no such file.
    """
    written = checksums(draft, files_in(draft))
    (draft / RECORD).write_text(json.dumps(written, indent=2) + "\n", "utf-8")
    earlier: Checksums = dict.fromkeys(unrecorded)
    if recorded := recorded_files(folder):
        earlier = {**recorded, RECORD: checksum(folder / RECORD)}
    return replace_folder(saving, folder, draft, earlier, RECORD)
