"""Finds the photographs in a folder or a list file, always in the same order."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from os.path import isfile  # unlike Path.is_file, it takes any text
from pathlib import Path

from .errors import DataError

# HEIC needs a plugin. It is here so that such photographs are named, and not silently left out.
PICTURE_ENDINGS = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".jp2"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".heic", ".heif"}
)
LIST_ENDINGS = frozenset({".txt", ".lst", ".list"})

_THUMBNAILS_AND_BINS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN"})
_LABELS = re.compile(r"(\s+[-+.\d]+)+$")


def names_photographs(path: str | os.PathLike[str]) -> bool:
    """Whether this is a folder, or is named like a picture or a list of pictures."""
    is_folder = os.path.isdir(Path(path).expanduser())  # noqa: PTH112
    return is_folder or Path(path).suffix.lower() in PICTURE_ENDINGS | LIST_ENDINGS


def find_photographs(source: str | os.PathLike[str]) -> list[Path]:
    """The pictures in or below a folder, those that a text file lists, or the one that is named."""
    if not os.fspath(source):
        raise DataError("The path of the photographs is empty. Give a folder or a file.")
    path = Path(source).expanduser()
    try:
        if path.is_dir():
            found = list(_below(path, set()))
        elif path.suffix.lower() in LIST_ENDINGS:
            found = list(_listed_in(path))
        else:
            path.stat()
            found = [path]
    except OSError as error:
        raise DataError(
            f"Cannot read {error.filename or path}: {error.strerror}. Check the path."
        ) from None
    if not found:
        raise DataError(
            f"{path} holds no photographs. Give a folder of pictures, such as .jpg or .png files, "
            "or a text file with the path of one on each line."
        )
    return found


def _below(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:  # links can form a loop
        return
    visited.add(folder.resolve())
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name in _THUMBNAILS_AND_BINS:
            continue
        if entry.is_dir():
            yield from _below(entry, visited)
        elif entry.suffix.lower() in PICTURE_ENDINGS:
            yield entry


def _listed_in(listing: Path) -> Iterator[Path]:
    try:
        lines = listing.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise DataError(f"{listing} is not UTF-8 text. Save it as UTF-8.") from None
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            # Caffe's own lists have a label after each path.
            name = _LABELS.sub("", line).strip("\"'").replace("\\", "/")
            places = (listing.parent / os.path.expanduser(name), Path(name))  # noqa: PTH111
            if (path := next(filter(isfile, places), None)) is None:
                raise DataError(
                    f"Line {number} of {listing} names {name[:200]!r}, which is no file. Give one "
                    "path on each line: absolute, or from the list's folder or the current one."
                )
            yield path
