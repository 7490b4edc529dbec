"""Reads the times of layers from the DPU's profilers, DNNDK and vaitrace."""

from __future__ import annotations

import csv
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator

Times = list[tuple[str, float]]

_TIME_HEADINGS = ("RunTime(ms)", "RT", "AverageRunTime(ms)", "Average Time (ms)")
_CSV_HEADER = re.compile(r'^"?Kernel Name"?([,;\t])"?Number Of Runs"?\1"?CU Full', re.MULTILINE)


def read_dpu_profile(text: str) -> Times | None:
    """Give layer names with milliseconds, or None if the text is no such profile."""
    words = [line.split() for line in text.split("\n")]
    if starts := [n for n, cells in enumerate(words) if {"NodeName", "RunTime(ms)"} <= set(cells)]:
        return _means(_tables(words, starts, "NodeName", end=r"Total Nodes\b"))  # DNNDK
    rows = [[cell.strip() for cell in line.split("|")] for line in text.split("\n")]
    if starts := [n for n, cells in enumerate(rows) if "SubGraph" in cells and len(cells) > 1]:
        return _as_layers(_means(_tables(rows, starts, "SubGraph", end="=+$")))  # vaitrace
    if title := _CSV_HEADER.search(text):
        return _as_layers(_means(_summary(text, title)))
    return None


def _tables(
    rows: list[list[str]], starts: list[int], name: str, end: str
) -> Iterator[tuple[str, float]]:
    """Read printed tables. Each has its header in a row of ``starts``, and a last row ``end``."""
    for start in starts:
        for number, cells in enumerate(rows[start + 1 :], start + 2):
            if re.match(end, " ".join(cells)):
                break
            if "".join(cells).strip("=+-"):
                yield _timing(number, rows[start], cells, name)
        else:
            raise ValueError(f"the table that starts in line {start + 1} is cut off")


def _summary(text: str, title: re.Match[str]) -> Iterator[tuple[str, float]]:
    """Read vaitrace's ``profile_summary.csv``."""
    header, *rows = csv.reader(text[title.start() :].split("\n"), delimiter=title[1])
    for number, cells in enumerate(rows, text.count("\n", 0, title.start()) + 2):
        if any(cells) and cells[2:3] != ["CPU"]:  # those rows are functions, not layers
            if title[1] == ";":  # a spreadsheet that saves so has decimal commas
                cells[1:] = [cell.replace(",", ".") for cell in cells[1:]]
            name, ms = _timing(number, header, cells, "Kernel Name")
            yield name.removeprefix("subgraph_"), ms


def _timing(number: int, header: list[str], cells: list[str], name: str) -> tuple[str, float]:
    time = next((heading for heading in _TIME_HEADINGS if heading in header), "")
    try:
        row = dict(zip(header, cells, strict=True))
        ms = float(row[time].replace("~0", "0"))  # vaitrace's way to write less than 0.001
        if row[name] and 0 <= ms < math.inf:
            return row[name], ms
    except (KeyError, ValueError):
        pass
    raise ValueError(f"line {number} is damaged: {' '.join(cells)[:200]!r}")


def _means(found: Iterable[tuple[str, float]]) -> Times:
    """Average the times of each name, which comes again for each run and each core."""
    times: defaultdict[str, list[float]] = defaultdict(list)
    for name, ms in found:
        times[name].append(ms)
    return [(name, statistics.fmean(each)) for name, each in times.items()]


def _as_layers(times: Times) -> Times:
    """Take off the quantizer's ``_fixed``, and the compiler's passes in brackets."""
    return [(re.sub(r"(_fixed)?(\(\w*\))*$", "", name, count=1), ms) for name, ms in times]
