"""Gathers what a command found into its outcome."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...verify import MismatchError, Verification
from .. import documents, views
from ..loading import Weights
from ..outcome import Document, Outcome
from ..style import for_command

if TYPE_CHECKING:
    from ...report import Report


def summary(
    flags: Namespace,
    described: Document,
    warnings: Sequence[str],
    weights: Weights | None = None,
    verification: Verification | None = None,
    files: Mapping[str, Path] | None = None,
) -> Outcome:
    """Sum up a net or a deployment. A failed verification makes it an error."""
    said = [
        *(weights.warnings if weights else ()),
        *(warnings if verification is None else verification.warnings),
        *(record.getMessage() if record.args else record.msg for record in flags.logged),
    ]
    document = {
        "files": {kind: str(path) for kind, path in (files or {}).items()},
        **described,
        "weights": None if weights is None else documents.weights(weights),
        "verification": None if verification is None else documents.verification(verification),
        "warnings": list(map(for_command, dict.fromkeys(said))),
    }
    error = None if verification is None or verification.ok else _mismatch(verification)
    has_model = flags.deployment is None or bool(getattr(flags, "files", None))
    view = views.summary(document, getattr(flags, "layers", False), has_model)
    return Outcome(document, view, error)


def with_report(summed_up: Outcome, report: Report, flags: Namespace) -> Outcome:
    """Show the report, unless it went to a file. A mismatch is in it, and so is no error."""
    if flags.writes:
        return Outcome(summed_up.document, summed_up.view)
    document = summed_up.document | {"report": json.loads(report.render("json"))}
    format = flags.format or "table"
    is_usual_table = format == "table" and flags.by is None
    return Outcome(document, report if is_usual_table else report.render(format, by=flags.by))


def _mismatch(verification: Verification) -> MismatchError:
    error = MismatchError(verification)
    failed = [link for link in verification.links if not link.ok]
    if failed and all(link.measure == "change" for link in failed):  # the summary has the figures
        error.message = (
            f"The change {failed[0].name} moves the outputs too far, and no file was changed. "
            "Leave it out, or accept it with --max-change."
        )
    else:
        error.message = (
            "The net does not match the model, and no file was changed. --layers shows each "
            "layer's error. Check the weights and the flags, or accept it with --tolerance."
        )
    return error
