"""Finds the images in a folder or a list file, always in the same order."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from os.path import expanduser, isdir, isfile  # unlike Path's methods, these take any text
from pathlib import Path, PurePath
from typing import Any

from .errors import DataError
from .text import read_text

# HEIC needs a plugin. It is here so that such images are named, and not silently left out.
IMAGE_ENDINGS = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".jp2"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".heic", ".heif"}
)
LIST_ENDINGS = frozenset({".txt", ".lst", ".list"})

MANIFEST, RECORD = "manifest.json", ".checksums.json"
"""The files in which a deployment, and any other folder that we write, lists its files."""
MANIFEST_FORMAT = "pytorch_to_caffe deployment"

_THUMBNAILS_AND_BINS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN"})
_LABELLED = re.compile(rf"(.*?\.(?:{'|'.join(e[1:] for e in IMAGE_ENDINGS)}))['\"]?[\s,;]", re.I)


def names_images(path: str | os.PathLike[str]) -> bool:
    """Whether this is a folder, or is named like an image or a list of images."""
    is_folder = isdir(expanduser(path))  # noqa: PTH111, PTH112
    return is_folder or Path(path).suffix.lower() in IMAGE_ENDINGS | LIST_ENDINGS


def find_images(source: str | os.PathLike[str]) -> list[Path]:
    """The images in or below a folder, those that a text file lists, or the one that is named."""
    if not os.fspath(source):
        raise DataError("The path of the images is empty. Give a folder or a file.")
    path = Path(expanduser(source))  # noqa: PTH111
    try:
        if path.is_dir():
            found = list(_below(path, set()))
            found = list(_without_our_copies(path, found)) or found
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
            f"{path} holds no images. Give a folder of images, such as .jpg or .png files, "
            "or a text file with the path of one on each line."
        )
    return found


def recorded_files(folder: Path) -> dict[str, str]:
    """Give the checksums in a folder's hidden record, by path. Empty if it has none."""
    record = _json_object(folder / RECORD)
    return {name: value for name, value in record.items() if is_inside(name)}


def is_inside(name: str) -> bool:
    """Tell whether a path from a folder stays in that folder."""
    path = PurePath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts


def _below(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:  # links can form a loop
        return
    visited.add(folder.resolve())
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name in _THUMBNAILS_AND_BINS:
            continue
        if entry.is_dir():
            yield from _without_our_copies(entry, _below(entry, visited))
        elif entry.suffix.lower() in IMAGE_ENDINGS:
            yield entry


def _without_our_copies(folder: Path, images: Iterable[Path]) -> Iterator[Path]:
    """Leave out the images that a save wrote into this folder. They would count twice."""
    manifest = _json_object(folder / MANIFEST)
    deployed = manifest.get("files", ()) if manifest.get("format") == MANIFEST_FORMAT else ()
    ours = {folder / str(name) for name in (*deployed, *recorded_files(folder))}
    return (path for path in images if path not in ours)


def _json_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def _listed_in(listing: Path) -> Iterator[Path]:
    try:
        lines = read_text(listing).splitlines()
    except ValueError as error:
        raise DataError(f"Cannot read {listing}: {error}.") from None
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            if (path := next(filter(isfile, _meanings(line, listing.parent)), None)) is None:
                raise DataError(
                    f"Line {number} of {listing} names {line[:200]!r}, which is no file. Give one "
                    "path on each line: absolute, or from the list's folder or the current one."
                )
            yield path


def _meanings(line: str, folder: Path) -> Iterator[Path]:
    """The files that a line may stand for. In Caffe's own lists, a label follows the path."""
    labelled = _LABELLED.match(line)
    for text in (line, labelled[1]) if labelled else (line,):
        name = expanduser(text.strip("\"'").replace("\\", "/"))  # noqa: PTH111
        yield from (folder / name, Path(name))
