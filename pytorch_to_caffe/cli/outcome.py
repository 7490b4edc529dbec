"""What a command has to show."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from rich.console import RenderableType

from . import failures

Document = dict[str, Any]

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Outcome:
    document: Document
    """For ``--json``."""
    view: RenderableType | None = None
    """For a reader."""
    error: BaseException | None = None

    def as_json(self) -> str:
        whole = {"format_version": _FORMAT_VERSION, "ok": self.error is None, **self.document}
        whole["error"] = None if self.error is None else failures.as_document(self.error)
        return json.dumps(whole, indent=2, allow_nan=False) + "\n"
