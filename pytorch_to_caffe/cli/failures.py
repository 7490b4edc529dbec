"""Puts any failure into words, and into JSON."""

from __future__ import annotations

from typing import Any

from ..diagnostics import Blocker, ExportError, Remedy
from ..diagnostics.listing import best_step
from ..diagnostics.wording import one_line
from .style import for_command


def explain(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted."
    if isinstance(error, ExportError):
        return for_command(error.message)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use a smaller --input, or fewer samples."
    return (
        f"pytorch_to_caffe failed, which is no fault of the model: {one_line(error)}. "
        "Run again with --traceback, and report what it shows as a bug."
    )


def as_document(error: BaseException) -> dict[str, Any]:
    blockers = error.blockers if isinstance(error, ExportError) else ()
    best = best_step(blockers)
    return {
        "type": type(error).__name__,
        "message": explain(error),
        "internal": not isinstance(error, (ExportError, KeyboardInterrupt, MemoryError)),
        "best_step": best and _remedy(best[0]) | {"removes": best[1]},
        "blockers": list(map(_blocker, blockers)),
    }


def _blocker(blocker: Blocker) -> dict[str, Any]:
    origin = blocker.origin
    return {
        "code": blocker.code.value,
        "call": origin.call,
        "module": origin.module,
        "location": origin.location,
        "reason": for_command(blocker.reason),
        "remedy": for_command(blocker.remedy),
        "remedies": list(map(_remedy, blocker.remedies)),
    }


def _remedy(remedy: Remedy) -> dict[str, Any]:
    fields = vars(remedy)
    shown = {k: for_command(v) if isinstance(v, str) else v for k, v in fields.items()}
    return {"kind": remedy.kind, **shown, "message": for_command(remedy.message)}
