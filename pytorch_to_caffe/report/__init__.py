"""The name map: which layers each module became, and what each costs."""

from typing import TYPE_CHECKING

from ..lazy import lazy_names
from .formats import FORMAT_OF, FORMATS

if TYPE_CHECKING:
    from .report import Report
    from .timings import read_timings
else:
    __getattr__ = lazy_names(__name__, {"Report": ".report", "read_timings": ".timings"})

__all__ = ["FORMATS", "FORMAT_OF", "Report", "read_timings"]
