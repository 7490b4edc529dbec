"""Finds which columns of a sheet hold the names and the times."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .durations import has_unit, is_duration, unit_of

_NAME_HEADINGS = (  # the surest first
    *("layer name", "layername", "node name", "op name", "name", "layer", "layers"),
    *("caffe layer", "node", "op", "operator"),
    *("层名称", "层名", "名称", "层", "网络层"),
)
_TIME = {"time", "times", "timing", "latency", "duration", "elapsed", "runtime", "时间", "耗时"}
_TYPICAL = {"forward", "fwd", "avg", "average", "mean"}
_OTHER_FIGURE = {
    *("%", "percent", "pct", "share", "ratio", "cycles", "ticks", "macs", "flops", "error"),
    *("backward", "bwd", "start", "end", "cumulative", "min", "max", "std", "stddev", "stdev"),
    *("memory", "unit", "units", "/", "unmatched"),
    *("power", "energy", "mw", "mj", "w", "fps", "hz", "mhz", "gops", "mb", "kb", "bytes"),
}
_DEVICES = {"cpu", "gpu", "dpu", "npu", "total", "self", "median"}
_BRACKETED = re.compile(r"[(\[\uff08]([^)\]\uff09]+)")


@dataclass(frozen=True)
class Columns:
    name: int
    time: int
    unit: float | None = None
    """In milliseconds, if the time's heading names one."""


def by_heading(header: Sequence[str]) -> Columns | None:
    """Find the columns by a header. None if the row is no header."""
    words = list(map(_words, header))
    headings = [" ".join(each) for each in words]
    name = next((headings.index(h) for h in _NAME_HEADINGS if h in headings), None)
    if name is None or any(map(is_duration, header)) or sum(map(bool, header)) < 2:
        return None
    times = [column for column, heading in enumerate(header) if _may_be_time(heading)]
    times = [column for column in times if _says_time(header[column])] or times
    times = [column for column in times if _TYPICAL.intersection(words[column])] or times
    if len(times) != 1:
        listed = ", ".join(repr(header[column]) for column in times or range(len(header)))
        raise ValueError(
            f"{'several' if times else 'none'} of its columns may be the time: {listed}. "
            "Keep one, with a heading such as 'time (ms)'"
        )
    return Columns(name, times[0], _unit_of_column(header[times[0]]))


def _may_be_time(heading: str) -> bool:
    """A word such as "avg" may be about any figure, so ``by_heading`` prefers a surer sign."""
    words = set(_words(heading))
    return bool(words & _TYPICAL or _says_time(heading)) and _OTHER_FIGURE.isdisjoint(words)


def _says_time(heading: str) -> bool:
    return any(word in _TIME or unit_of(word) for word in _words(heading))


def _unit_of_column(heading: str) -> float | None:
    """A unit that is named but not known must not pass for milliseconds."""
    unit, bracketed = unit_in(heading), _BRACKETED.search(heading)
    if unit is None and bracketed and not set(_words(bracketed[1])) <= _TYPICAL | _TIME | _DEVICES:
        raise ValueError(
            f"the heading {heading!r} names no known unit. Write s, ms, us or ns in its brackets"
        )
    return unit


def by_content(rows: Sequence[Sequence[str]]) -> Columns:
    """Find the columns by what most of their cells hold, so that a damaged cell gets named."""
    if not rows:
        raise ValueError("it holds no layer with a time")
    columns = {n: cells for n, cells in enumerate(zip(*rows, strict=False)) if any(cells)}
    times = [n for n, cells in columns.items() if 2 * sum(map(is_duration, cells)) >= len(cells)]
    names = [n for n in columns if n not in times]
    if times and not names:  # the layers of an nn.Sequential have numbers for names
        names = [times.pop(0)]
    if len(times) > 1:
        times = [n for n in times if not _is_row_number(columns[n])]
        times = [n for n in times if any(map(has_unit, columns[n]))] or times
    if len(times) != 1:
        raise ValueError(
            "it does not show which column names the layer and which holds its time. "
            "Start it with a header such as 'layer,time (ms)'"
        )
    return Columns(max(names, key=lambda n: len(set(columns[n]))), times[0])


def unit_in(heading: str) -> float | None:
    return next(filter(None, map(unit_of, reversed(_words(heading)))), None)


def _words(heading: str) -> list[str]:
    """Split a heading into lower-case words. ``avgTime_ms`` has three."""
    return re.findall(r"[^\W_]+|[%/]", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", heading).lower())


def _is_row_number(cells: Sequence[str]) -> bool:
    return any(list(cells) == [str(n + first) for n in range(len(cells))] for first in (0, 1))
