"""The name map: which layers each module became, and what each costs."""

from .build import build_report
from .report import FORMAT_OF, FORMATS, Report
from .rows import Agreement, Call, Int8Row, Int8Totals, LayerRow, ModuleRow, StepRow, Totals
from .timings import read_timings

__all__ = [
    "FORMATS",
    "FORMAT_OF",
    "Agreement",
    "Call",
    "Int8Row",
    "Int8Totals",
    "LayerRow",
    "ModuleRow",
    "Report",
    "StepRow",
    "Totals",
    "build_report",
    "read_timings",
]
