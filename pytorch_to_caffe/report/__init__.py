"""The name map: which layers each module became, and what each costs."""

from .build import build_report
from .report import FORMAT_OF, FORMATS, Report
from .rows import Call, LayerRow, ModuleRow, Totals
from .timings import read_timings

__all__ = [
    "FORMATS",
    "FORMAT_OF",
    "Call",
    "LayerRow",
    "ModuleRow",
    "Report",
    "Totals",
    "build_report",
    "read_timings",
]
