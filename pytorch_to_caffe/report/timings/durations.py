"""Times as people write them: ``0.5``, ``1.234,5 us``, ``2e-3 s``."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

_MS_PER = {
    r"ns|nsecs?|nanos(e[ck][ou]nde?[ns]?)?|纳秒": 1e-6,
    r"[u\N{MICRO SIGN}](s|secs?)|mi[ck]ros(e[ck][ou]nde?[ns]?)?|微秒": 1e-3,
    r"ms|msecs?|millis(e[ck][ou]nde?[ns]?)?|毫秒": 1.0,
    r"s|secs?|se[ck][ou]nde?[ns]?|秒": 1e3,
}
_DURATION = re.compile(
    r"\+?(?P<digits>[\d.,][\d.,\s'\N{RIGHT SINGLE QUOTATION MARK}]*?)"
    r"(?P<exponent>(e[+-]?0?\d\d?)?)\s*(?P<unit>[^\W\d]*)\.?",
    re.IGNORECASE,
)
_NUMBER_WITH = {
    ".": re.compile(r"(\d+|[1-9]\d{0,2}([^\d.]\d{3})+)(\.\d*)?|\.\d+"),
    ",": re.compile(r"(\d+|[1-9]\d{0,2}([^\d,]\d{3})+)(,\d*)?|,\d+"),
}


def unit_of(word: str) -> float | None:
    """How many milliseconds the unit is."""
    return next(
        (ms for unit, ms in _MS_PER.items() if re.fullmatch(unit, word, re.IGNORECASE)), None
    )


def is_duration(cell: str) -> bool:
    return bool(_readings(cell))


def has_unit(cell: str) -> bool:
    return is_duration(cell) and cell.rstrip(".")[-1].isalpha()


def decimal_mark(cells: Sequence[str], comma_is_usual: bool) -> str | None:
    """The mark that a column uses. None if nothing tells 1,234 from 1234."""
    if proven := {mark for found in map(_readings, cells) if len(found) == 1 for mark in found}:
        return proven.pop() if len(proven) == 1 else None
    if not any("," in cell for cell in cells):
        return "."
    return "," if comma_is_usual else None


def milliseconds(cell: str, mark: str | None, unit: float) -> float:
    """Read one cell. ``mark`` and ``unit`` apply where the cell does not settle them."""
    readings = _readings(cell, unit)
    if not readings:
        raise ValueError(f"{cell!r} is not a time in s, ms, us or ns")
    if len(values := set(readings.values())) == 1:
        return values.pop()
    if mark is None:
        raise ValueError(
            f"{cell!r} may have a decimal mark or a thousands separator. "
            "Write every time with a decimal point and no separator"
        )
    return readings[mark]


def _readings(cell: str, unit: float = 1.0) -> dict[str, float]:
    """The milliseconds for each decimal mark with which the cell makes sense."""
    found = _DURATION.fullmatch(unicodedata.normalize("NFKC", cell))  # full-width digits too
    if not found or not (scale := unit_of(found["unit"]) if found["unit"] else unit):
        return {}
    digits, exponent = found["digits"], found["exponent"]
    return {
        mark: scale * float(re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") + exponent)
        for mark, number in _NUMBER_WITH.items()
        if number.fullmatch(digits)
    }
