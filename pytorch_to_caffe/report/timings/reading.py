"""Timings from a file in any known format, or from a mapping."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from numbers import Real
from pathlib import Path

from ...data.text import read_text
from ...diagnostics import ExportError, Message
from ...diagnostics.wording import reason_of
from .caffe_log import is_caffe_log, read_caffe_log
from .dpu_profiles import read_dpu_profile
from .measurements import Timings
from .rknn_profile import read_rknn_profile
from .sheet import read_sheet

_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # in a log that was saved from a terminal


def read_timings(path: str | os.PathLike[str], encoding: str | None = None) -> Timings:
    """Read milliseconds by layer name from a chip's profiler, ``caffe time`` or a CSV.

    The file is in UTF-8 or UTF-16, unless ``encoding`` names another, such as ``"gbk"``.
    """
    try:
        text = read_text(path, encoding)
        if not (timings := _parsed(re.sub(r"\r\n?", "\n", _COLOUR.sub("", text)))):
            raise ValueError("it holds no layer with a time")
    except (OSError, ValueError, LookupError) as error:
        start = f"Cannot read timings from {path}: "
        raise ExportError(Message(start, reason_of(error), ".")) from None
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
    if "\0" in text:
        raise ValueError("it is not text. Save it as CSV in UTF-8")
    for read_profile in read_dpu_profile, read_rknn_profile:
        if (profile := read_profile(text)) is not None:
            return Timings(profile)
    return read_caffe_log(text) if is_caffe_log(text) else read_sheet(text)
