"""Reads a CSV of layers and times, in the many ways that people save one."""

from __future__ import annotations

import csv
import io
import math
import re
from dataclasses import replace

from .columns import Columns, by_content, by_heading, unit_in
from .durations import decimal_mark, has_unit, is_duration, milliseconds, unit_of
from .measurements import Timings

Rows = dict[int, list[str]]
"""Cells by line number."""

_DELIMITERS = "\t;|,"  # the comma last, since it may be a decimal mark
_NOT_MEASURED = {"", "-", "--", "n/a", "na"}
_TOTAL = re.compile(r"(?i:(grand )?totals?( time)?:?)|Sum|SUM|")
_UNIT_ASSUMED = "The timings name no unit, and are read as milliseconds."


def read_sheet(text: str) -> Timings:
    delimiter = _delimiter(text)
    columns, rows = _body(_rows(text, delimiter))
    cells = {
        line: _time_cell(row, columns)
        for line, row in rows.items()
        if row[columns.time].lower() not in _NOT_MEASURED
    }
    mark = decimal_mark(list(cells.values()), comma_is_usual=delimiter == ";")
    measurements = []
    for line, cell in cells.items():
        try:
            ms = milliseconds(cell, mark, columns.unit or 1.0)
        except ValueError as error:
            raise ValueError(f"on line {line}, {error}") from None
        measurements.append((rows[line][columns.name], ms))
    measurements = _without_total(measurements)
    if nameless := [ms for name, ms in measurements if not name]:
        raise ValueError(f"the row with {nameless[0]:g} ms names no layer")
    unit_is_known = columns.unit or all(map(has_unit, cells.values()))
    return Timings(measurements, [] if unit_is_known else [_UNIT_ASSUMED])


def _delimiter(text: str) -> str:
    """Find the delimiter that most lines have. ``csv.Sniffer`` splits ``a;1,5`` at the comma."""
    lines = text.split("\n")
    best = max(_DELIMITERS, key=lambda delimiter: sum(delimiter in line for line in lines))
    return best if best in text else " "


def _rows(text: str, delimiter: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num} is not valid CSV: {error}") from None
    return {line: row for line, row in rows if any(row) and not row[0].startswith("# ")}


def _body(rows: Rows) -> tuple[Columns, Rows]:
    """The columns, and the rows below the title and the header."""
    for start, header in rows.items():
        if columns := by_heading(header):
            below = {line: row for line, row in rows.items() if line > start and row != header}
            return columns, _aligned(below, len(header), columns)
    wide = {line: row for line, row in rows.items() if any(row[1:])}
    columns = by_content([row for row in wide.values() if any(map(is_duration, row))])
    start, first = next(iter(wide.items()))
    # A header in other words is known by its unit. Without one it could be a damaged row.
    heading = "".join(first[columns.time : columns.time + 1])
    if (unit := unit_in(heading)) and not re.search(r"\d", heading):
        columns, start = replace(columns, unit=unit), start + 1
    body = {line: row for line, row in rows.items() if line >= start}
    return columns, _aligned(body, len(first), columns)


def _aligned(rows: Rows, width: int, columns: Columns) -> Rows:
    for line, row in rows.items():
        if len(row) <= max(columns.name, columns.time):
            raise ValueError(f"line {line} ends early, after {row[-1]!r}")
        if any(row[width:]):
            raise ValueError(
                f"line {line} has {len(row)} cells, not {width}. Put quotes around a name or a "
                "number that holds the delimiter"
            )
    return rows


def _time_cell(row: list[str], columns: Columns) -> str:
    """Give the time with its unit, if that has the next column to itself."""
    cell, after = row[columns.time], "".join(row[columns.time + 1 : columns.time + 2])
    return f"{cell} {after}" if unit_of(after) and columns.name != columns.time + 1 else cell


def _without_total(measurements: list[tuple[str, float]]) -> list[tuple[str, float]]:
    """Drop a row that is named like a total, but only if it is the sum of the others."""
    whole = math.fsum(ms for _, ms in measurements)
    return [
        (name, ms)
        for name, ms in measurements
        if not (_TOTAL.fullmatch(name) and math.isclose(ms, whole - ms, rel_tol=0.01))
    ]
