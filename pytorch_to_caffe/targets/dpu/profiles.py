"""Reads the times of layers from the profiles of DNNDK and vaitrace.

Each reader returns names with milliseconds, or None if the text has another format.
"""

from __future__ import annotations

import csv
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable

Times = list[tuple[str, float]]

_CSV_HEADER = re.compile(r'^"?Kernel Name"?([,;\t])"?Number Of Runs"?\1"?CU Full', re.MULTILINE)


def read_dnndk(text: str) -> Times | None:
    """Read the tables that DNNDK prints, one for each run of each kernel."""
    rows = list(enumerate(map(str.split, text.split("\n")), 1))
    starts = [n for n, cells in rows if {"NodeName", "RunTime(ms)"} <= set(cells)]
    if not starts:
        return None
    found = []
    for start in starts:
        header = rows[start - 1][1]
        for number, cells in rows[start:]:
            if cells[:2] == ["Total", "Nodes"]:
                break
            if "".join(cells).strip("=-"):
                found.append(_timing(number, header, cells, "NodeName", "RunTime(ms)"))
        else:
            raise ValueError(f"the table that starts in line {start} is cut off")
    return _means(found)


def read_vaitrace_text(text: str) -> Times | None:
    """Read the tables of ``vaitrace --txt_summary``: for the DPU, and for tasks on the CPU."""
    rows = [[cell.strip() for cell in line.split("|")] for line in text.split("\n")]
    starts = [n for n, cells in enumerate(rows, 1) if "SubGraph" in cells and len(cells) > 1]
    if not starts:
        return None
    found = []
    for start in starts:
        header = rows[start - 1]
        time = "RT" if "RT" in header else "AverageRunTime(ms)"
        for number, cells in enumerate(rows[start:], start + 1):
            if set(cells[0]) == {"="}:
                break
            if "".join(cells).strip("+-"):
                found.append(_timing(number, header, cells, "SubGraph", time))
        else:
            raise ValueError(f"the table that starts in line {start} is cut off")
    return _as_layers(_means(found))


def read_vaitrace_csv(text: str) -> Times | None:
    """Read vaitrace's ``profile_summary.csv``."""
    if not (title := _CSV_HEADER.search(text)):
        return None
    header, *rows = csv.reader(text[title.start() :].split("\n"), delimiter=title[1])
    found = []
    for number, cells in enumerate(rows, text.count("\n", 0, title.start()) + 2):
        if any(cells) and cells[2:3] != ["CPU"]:  # those rows are functions, not layers
            if title[1] == ";":  # a spreadsheet that saves so has decimal commas
                cells[1:] = [cell.replace(",", ".") for cell in cells[1:]]
            name, ms = _timing(number, header, cells, "Kernel Name", "Average Time (ms)")
            found.append((name.removeprefix("subgraph_"), ms))
    return _as_layers(_means(found))


def _timing(
    number: int, header: list[str], cells: list[str], name: str, time: str
) -> tuple[str, float]:
    try:
        row = dict(zip(header, cells, strict=True))
        ms = float(row[time].replace("~0", "0"))  # vaitrace's way to write less than 0.001
        if row[name] and 0 <= ms < math.inf:
            return row[name], ms
    except (KeyError, ValueError):
        pass
    raise ValueError(f"line {number} is damaged: {' '.join(cells)[:200]!r}")


def _means(found: Iterable[tuple[str, float]]) -> Times:
    """A name comes again for each run, and for each core."""
    times: defaultdict[str, list[float]] = defaultdict(list)
    for name, ms in found:
        times[name].append(ms)
    return [(name, statistics.fmean(each)) for name, each in times.items()]


def _as_layers(times: Times) -> Times:
    """The quantizer adds ``_fixed`` to a name, and the compiler adds its passes in brackets."""
    return [(re.sub(r"(_fixed)?(\(\w*\))*$", "", name, count=1), ms) for name, ms in times]
