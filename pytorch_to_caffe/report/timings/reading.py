"""Timings from a file of either kind, or from a mapping."""

from __future__ import annotations

import codecs
import math
import os
from collections.abc import Mapping
from numbers import Real
from pathlib import Path

from ...diagnostics.errors import ExportError
from .caffe_log import is_caffe_log, read_caffe_log
from .measurements import Timings, Unreadable
from .sheet import read_sheet


def read_timings(path: str | os.PathLike[str]) -> Timings:
    """Milliseconds by layer name, from the output of ``caffe time`` or from a CSV."""
    try:
        text = _decoded(Path(path).read_bytes())
        timings = read_caffe_log(text) if is_caffe_log(text) else read_sheet(text)
        if not timings:
            raise Unreadable("it holds no layer with a time")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ExportError(f"Cannot read timings from {path}: {reason}.") from None
    return timings


def as_timings(source: str | os.PathLike[str] | Mapping[str, float]) -> Timings:
    if isinstance(source, (str, os.PathLike)):
        return read_timings(source)
    if not isinstance(source, Mapping):
        raise ExportError(
            "timings takes a path, or a mapping of layer names to milliseconds, "
            f"not {type(source).__name__}."
        )
    for name, ms in source.items():
        if not (isinstance(name, str) and isinstance(ms, Real) and 0 <= float(ms) < math.inf):
            raise ExportError(
                f"timings needs layer names with milliseconds from 0 up, not {name!r}: {ms!r}."
            )
    return source if isinstance(source, Timings) else Timings(source.items())


def _decoded(data: bytes) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    if "\0" in text or "\N{REPLACEMENT CHARACTER}" in text:
        raise Unreadable("it is not UTF-8 or UTF-16 text. Save it as CSV in UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
