"""Finds the images or arrays in a folder or a list file, always in the same order."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from os.path import expanduser, isdir, isfile  # unlike Path's methods, these take any text
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from .errors import DataError
from .text import read_text

# HEIC needs a plugin. It is here so that such images are named, and not silently left out.
IMAGE_ENDINGS = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".jp2"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".heic", ".heif"}
)
ARRAY_ENDINGS = frozenset({".npy", ".npz"})
LIST_ENDINGS = frozenset({".txt", ".lst", ".list"})

MANIFEST, RECORD = "manifest.json", ".checksums.json"
"""The files in which a deployment, and any other folder that we write, lists its files."""
MANIFEST_FORMAT = "pytorch_to_caffe deployment"

_THUMBNAILS_AND_BINS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN"})
_ENDINGS = IMAGE_ENDINGS | ARRAY_ENDINGS
_PATH_END = re.compile(rf"(?:{'|'.join(map(re.escape, _ENDINGS))})['\"]?(?=[\s,;]|$)", re.I)
_SEPARATORS = " \t,;"
_MOST_INPUTS = 64

Label = int | str | None


class Entry(NamedTuple):
    """The files of one sample."""

    paths: tuple[Path, ...]
    label: Label = None
    class_count: int | None = None
    """How many classes there are, if the label is only a folder's place among the others."""


def names_images(path: str | os.PathLike[str]) -> bool:
    """Whether this is a folder, or is named like an image or a list of images."""
    is_folder = isdir(expanduser(path))  # noqa: PTH111, PTH112
    return is_folder or Path(path).suffix.lower() in IMAGE_ENDINGS | LIST_ENDINGS


def holds_arrays(path: Path) -> bool:
    return path.suffix.lower() in ARRAY_ENDINGS


def find_files(source: str | os.PathLike[str], inputs: int = 1) -> list[Entry]:
    """Find the samples in or below a folder, those that a text file lists, or the one named.

    A line of a list may have a path for each of the model's ``inputs``.
    """
    if not os.fspath(source):
        raise DataError("The path of the images is empty. Give a folder or a file.")
    path = Path(expanduser(source))  # noqa: PTH111
    try:
        if path.is_dir():
            found = _in_folder(path)
        elif path.suffix.lower() in LIST_ENDINGS:
            found = _numbered(list(_listed_in(path, inputs)))
        else:
            path.stat()
            found = [Entry((path,))]
    except OSError as error:
        raise DataError(
            f"Cannot read {error.filename or path}: {error.strerror}. Check the path."
        ) from None
    if not found:
        raise DataError(
            f"{path} holds no images. Give a folder of images, such as .jpg or .png files, "
            "or of .npy files, or a text file with the path of one on each line."
        )
    return found


def files_of(source: str | os.PathLike[str]) -> list[Path]:
    """List every file that samples may be read from, whatever the model's inputs are."""
    return [path for entry in find_files(source, _MOST_INPUTS) for path in entry.paths]


def recorded_files(folder: Path) -> dict[str, str]:
    """Give the checksums in a folder's hidden record, by path. Empty if it has none."""
    record = _json_object(folder / RECORD)
    return {name: value for name, value in record.items() if is_inside(name)}


def is_inside(name: str) -> bool:
    """Tell whether a path from a folder stays in that folder."""
    path = PurePath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts


def _in_folder(folder: Path) -> list[Entry]:
    """Arrays count only where there is no image. A folder for each class gives the labels."""
    files = list(_below(folder, set()))
    files = list(_without_our_copies(folder, files)) or files
    files = [path for path in files if not holds_arrays(path)] or files
    places = [path.relative_to(folder).parts for path in files]
    names = sorted({place[0] for place in places})
    if len(names) < 2 or any(len(place) == 1 for place in places):
        return [Entry((path,)) for path in files]
    if all(map(str.isdecimal, names)):
        classes, count = {name: int(name) for name in names}, None
    else:  # as torchvision's ImageFolder counts them
        classes, count = {name: number for number, name in enumerate(names)}, len(names)
    return [Entry((path,), classes[at[0]], count) for path, at in zip(files, places, strict=True)]


def _below(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:  # links can form a loop
        return
    visited.add(folder.resolve())
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name in _THUMBNAILS_AND_BINS:
            continue
        if entry.is_dir():
            yield from _without_our_copies(entry, _below(entry, visited))
        elif entry.suffix.lower() in _ENDINGS:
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


def _listed_in(listing: Path, inputs: int) -> Iterator[Entry]:
    try:
        lines = read_text(listing).splitlines()
    except ValueError as error:
        raise DataError(f"Cannot read {listing}: {error}.") from None
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line.strip(_SEPARATORS) or line.startswith("#"):
            continue
        paths, rest = list[Path](), line
        while rest and len(paths) < inputs:
            if found := _leading_file(rest, listing.parent):
                paths.append(found[0])
                rest = found[1]
            elif paths and not _PATH_END.search(rest):
                break
            else:
                raise DataError(
                    f"Line {number} of {listing} names {rest[:200]!r}, which is no file. Give one "
                    "path for each input on each line: absolute, or from the list's folder or the "
                    "current one."
                )
        yield Entry(tuple(paths), rest.strip(_SEPARATORS).strip("\"'") or None)


def _leading_file(text: str, folder: Path) -> tuple[Path, str] | None:
    """Give the file that a text starts with, and what follows it. A path may hold spaces."""
    for end in (len(text), *(match.end() for match in _PATH_END.finditer(text))):
        name = expanduser(text[:end].strip("\"'").replace("\\", "/"))  # noqa: PTH111
        if path := next(filter(isfile, (folder / name, Path(name))), None):
            return path, text[end:].strip().lstrip(_SEPARATORS)
    return None


def _numbered(entries: list[Entry]) -> list[Entry]:
    """Take the labels as class indices if all are. One such as 007 is text."""
    if not all(re.fullmatch(r"0|-?[1-9][0-9]{0,8}", str(entry.label)) for entry in entries):
        return entries
    return [Entry(entry.paths, int(str(entry.label))) for entry in entries]
