"""Reads the text files that users write: lists, timings and declarations."""

from __future__ import annotations

import json
import os
from pathlib import Path


def read_text(
    path: str | os.PathLike[str], encoding: str | None = None, errors: str = "strict"
) -> str:
    """Read a file in UTF-8 or UTF-16, or in the given encoding.

    A code page is never guessed, since the same bytes are valid text in several.

    Raises:
        OSError: If the file cannot be read.
        ValueError: If it is no such text. The message gives the way out.
    """
    data = Path(path).read_bytes()
    try:
        return data.decode(encoding or json.detect_encoding(data), errors)  # by its byte order mark
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"line {line} is not {encoding or 'UTF-8'} text. Save the file as UTF-8"
        ) from None
