"""The report as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
from importlib import resources
from string import Template

from ..document import as_json
from ..rows import ReportData

_SCRIPTS = (
    *("data", "elements", "text", "measures", "layout", "scope", "geometry", "axes"),
    *("graph", "plot", "tree", "table", "details", "answer", "remarks", "steps", "samples"),
    *("address", "main"),
)


def as_html(report: ReportData) -> str:
    """Names reach the page only as JSON, and its scripts show them only as text."""
    script = "\n".join(_read(f"{name}.js") for name in _SCRIPTS)
    return Template(_read("page.html")).substitute(
        style="".join(_read(f"{name}.css") for name in ("page", "head", "drawings")),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=as_json(report, indent=None).replace("<", r"\u003c"),
    )


def _read(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")
