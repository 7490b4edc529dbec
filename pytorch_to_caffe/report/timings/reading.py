"""Timings from a file of either kind, or from a mapping."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from numbers import Real
from pathlib import Path

import charset_normalizer

from ...diagnostics import ExportError, Message
from ...targets import TARGETS, find_target
from .caffe_log import is_caffe_log, read_caffe_log
from .measurements import Timings, Unreadable
from .sheet import read_sheet

# What Excel saves, also in China and in Europe. A timings file has too few words to be told by its
# language, so the first that fits is taken.
_ENCODINGS = ["utf_8", "utf_16", "gb2312", "cp1252"]


def read_timings(path: str | os.PathLike[str]) -> Timings:
    """Read milliseconds by layer name from a target's profiler, ``caffe time`` or a CSV."""
    try:
        timings = _parsed(_decoded(Path(path).read_bytes()))
        if not timings:
            raise Unreadable("it holds no layer with a time")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or getattr(error, "reason", None) or str(error)
        raise ExportError(Message(f"Cannot read timings from {path}: ", reason, ".")) from None
    timings.path = Path(path).absolute()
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


def _parsed(text: str) -> Timings:
    for target in map(find_target, TARGETS):
        for read_profile in target.profile_readers:
            if (measurements := read_profile(text)) is not None:
                return Timings(measurements)
    return read_caffe_log(text) if is_caffe_log(text) else read_sheet(text)


def _decoded(data: bytes) -> str:
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    found = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if found is None or "\0" in (text := str(found)):
        raise Unreadable("it is not text. Save it as CSV in UTF-8")
    text = re.sub(r"\x1b\[[\d;]*m", "", text)  # the colours of a log saved from a terminal
    return text.replace("\r\n", "\n").replace("\r", "\n")
