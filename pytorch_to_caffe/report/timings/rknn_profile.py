"""Reads the times of layers from the table that Rockchip's profiler prints."""

from __future__ import annotations

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable

_TIME = "Time(us)"
_LOG_PREFIX = re.compile(r"^[A-Z] RKNN: \[[\d:.]+\]", re.MULTILINE)
# What the toolkit adds to a layer's name, when it turns the layer into its own operators.
_ADDED = re.compile(r"(_scale_mul|_scale_2bn|_mm|_mm_tp_rs|_2(conv|gather)\w*)?(#\d+)?$")


def read_rknn_profile(text: str) -> list[tuple[str, float]] | None:
    """Give names with milliseconds, or None for another format. Each run has its own table."""
    text = _LOG_PREFIX.sub("", text).replace(" Cycles ", "Cycles ")  # as in "DDR Cycles"
    rows = list(enumerate(map(str.split, text.split("\n")), 1))
    headers = {n: cells for n, cells in rows if cells[:2] == ["ID", "OpType"]}
    if not headers:
        return None
    runs: defaultdict[str, list[float]] = defaultdict(list)
    for start, header in headers.items():
        if _TIME in header:
            for name, microseconds in _table(start, header.index(_TIME), rows[start:]).items():
                runs[name].append(microseconds / 1000)
    if not runs:
        raise ValueError("its table has no times. Call eval_perf on a board, with perf_debug=True")
    return [(name, statistics.fmean(times)) for name, times in runs.items()]


def _table(start: int, column: int, rows: Iterable[tuple[int, list[str]]]) -> Counter[str]:
    """Add up the microseconds of each layer's operators. Only later columns can be empty."""
    times: Counter[str] = Counter()
    for number, cells in rows:
        is_rule = len(cells) == 1 and not cells[0].strip("-=")
        if cells[:1] == ["Total"] or (is_rule and times):
            return times
        if cells and not is_rule:
            if len(cells) <= column or not (cells[0].isdecimal() and cells[column].isdecimal()):
                raise ValueError(f"line {number} is damaged: {' '.join(cells)[:200]!r}")
            times[_layer(cells)] += int(cells[column])
    raise ValueError(f"the table that starts in line {start} is cut off")


def _layer(cells: list[str]) -> str:
    """The last cell is OPERATOR:LAYER. A transfer, or a row without a name, is no layer's."""
    if not (named := re.fullmatch(r"([A-Za-z]\w*):(.+)", cells[-1])):
        return f"{cells[1]} {cells[0]}"
    is_transfer = named[1] in ("InputOperator", "OutputOperator")
    return cells[-1] if is_transfer else _ADDED.sub("", named[2], count=1)
