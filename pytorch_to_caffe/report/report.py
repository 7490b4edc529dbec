"""A report, and the forms that it takes."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from caffe_proto import transaction

from ..diagnostics.errors import ExportError, SaveError
from .document import as_json
from .formats import FORMAT_OF, FORMATS
from .page import as_html
from .rows import ReportData
from .spreadsheet import as_csv

if TYPE_CHECKING:
    from rich.console import RenderableType


class Report(ReportData):
    """Print it, save it, or read its ``layers``, ``modules``, ``totals`` and ``unmatched``."""

    def render(self, format: str = "table", *, by: str | None = None) -> str:
        """``by`` gives a table or a CSV one row per ``"layer"``, ``"module"`` or ``"step"``."""
        views = self._views(by)
        match format:
            case "table":
                from .table import as_text  # rich is slow to import

                return as_text(self, views)
            case "csv":
                return as_csv(self, views[0])
            case "json":
                return as_json(self)
            case "html":
                return as_html(self)
        raise ExportError(f"Unknown format {format!r}. Choose one of: {', '.join(FORMATS)}.")

    def save(
        self, path: str | os.PathLike[str], format: str | None = None, *, by: str | None = None
    ) -> None:
        """The format follows the extension unless given. On failure, an older file stays whole."""
        if not isinstance(path, (str, os.PathLike)):
            raise ExportError(f"Saving needs the path of a file, not {path!r}.")
        format = format or _format_of(Path(path))
        text = self.render(format, by=by)
        # Excel takes a CSV for UTF-8 only if it starts with a byte order mark.
        encoding = "utf-8-sig" if format == "csv" and not text.isascii() else "utf-8"
        try:
            with transaction(keep=filter(None, [self.timings_file])) as saving:
                saving.draft(path).write_bytes(text.encode(encoding))
        except (OSError, ValueError) as error:
            raise SaveError.of([path], error) from None

    def _views(self, by: str | None) -> list[str]:
        known = ["layer", "module", "step"] if self.steps else ["layer", "module"]
        if by in known:
            return [by]
        if by is not None:
            raise ExportError(
                f"This report is by {' or by '.join(map(repr, known))}, not by {by!r}."
            )
        if self.depth is not None:
            return ["module"]
        return ["layer", "module"] if self.is_timed or self.has_int8 else ["layer"]

    def __rich__(self) -> RenderableType:
        from .table import as_renderable

        return as_renderable(self, self._views(None))

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return f"<Report of {self.name!r}: {len(self.layers)} layers, {len(self.modules)} modules>"


def _format_of(path: Path) -> str:
    if format := FORMAT_OF.get(path.suffix.lower()):
        return format
    raise ExportError(
        f"Cannot tell a report's format from the name {path.name!r}. "
        "End it in .txt, .csv, .json or .html, or give the format."
    )
