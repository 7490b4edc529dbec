"""Checks a list of images as Caffe's ImageData layer reads it."""

from __future__ import annotations

import codecs
import os
import re
from pathlib import Path

from ...diagnostics import ExportError

_ENTRY = re.compile(rb"\s*(\S+)\s+[-+]?\d+\s*")
_WAY_OUT = "Or give the folder of images in place of the list, and a list is written for you."


def check_image_list(listing: str, root_folder: str, elsewhere: Path) -> list[str]:
    """Refuse a list that the quantizer would misread. Returns what could not be checked.

    It stops at the first line that it cannot read, and says nothing. Paths that lead nowhere
    may be meant for its container, or for a run in the folder ``elsewhere``.
    """
    start = next((place for place in (Path(), elsewhere) if _is_file(place / listing)), None)
    if start is None:
        return [f"The list of images {listing} was not found, so it was not checked."]
    try:
        entries = _entries(listing, (start / listing).read_bytes())
    except OSError as error:
        raise ExportError(f"Cannot read {listing}: {error.strerror}.") from None
    root = root_folder and root_folder.rstrip("/") + "/"
    missing = {n: root + name for n, name in entries.items() if not _is_file(start / (root + name))}
    if not missing:
        return []
    number, name = next(iter(missing.items()))
    if len(missing) == len(entries):
        return [
            f"No image in {listing} was found, such as {name[:200]!r}. The quantizer looks for "
            "them from the folder in which it runs, and puts the root folder before each."
        ]
    raise ExportError(
        f"Line {number} of {listing} names {name[:200]!r}, which is no file ({len(missing)} of "
        f"{len(entries)} images are missing). The quantizer would abort. Correct the list."
    )


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (unlike Path.is_file, it takes any text)


def _entries(listing: str, content: bytes) -> dict[int, str]:
    """The path in each line, by the number of the line."""
    if content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ExportError(
            f"{listing} starts with a byte order mark, which the quantizer takes for a part of the "
            f"first path. Save it as UTF-8 without one. {_WAY_OUT}"
        )
    entries = {}
    for number, line in enumerate(content.splitlines(), 1):
        if entry := _ENTRY.fullmatch(line):
            entries[number] = os.fsdecode(entry[1])
        elif line.strip():
            raise ExportError(
                f"The quantizer cannot read line {number} of {listing}: "
                f"{line[:200].decode(errors='replace')!r}. Each line needs a path without spaces, "
                f"and then an integer as its label, such as 0. {_WAY_OUT}"
            )
    if not entries:
        raise ExportError(f"{listing} lists no images. Add some. {_WAY_OUT}")
    return entries
