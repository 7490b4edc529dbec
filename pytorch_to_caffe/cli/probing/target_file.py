"""Writes what the probes found into a target's TOML file, and keeps all that the user typed."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import tomlkit
from tomlkit import TOMLDocument
from tomlkit.items import Array, InlineTable

from ...data.text import read_text
from ...diagnostics import ExportError
from ...targets.declared import Declaration
from ...targets.forms import FORMS
from .folder import TOLERANCES, Finding
from .nets import RANK_5

_MARK = "probe: "  # starts the comment of each line that a later run may remove
_MARKED_NAME = re.compile(rf'"([\w.]+)", *# {_MARK}[^#\n]*$', re.MULTILINE)


def updated_target(path: Path, findings: Sequence[Finding], arithmetic: str) -> str:
    """Give the text of the file, with the findings in it. The file need not exist."""
    document = tomlkit.document()
    if path.exists():
        Declaration.read(path)  # says what is wrong with it
        document = tomlkit.parse(read_text(path))
    faults: dict[str, str] = {}  # of each layer type and form, the first in any of its modes
    for probe, fault in findings:
        name = probe.partition("/")[0]
        faults[name] = faults.get(name) or fault
    rank_fault = faults.pop(RANK_5)
    _check_arithmetic(path, document.setdefault("arithmetic", arithmetic), arithmetic)
    _update_lists(document, faults)
    _update_rank(path, document, rank_fault)
    return tomlkit.dumps(document)


def _check_arithmetic(path: Path, stated: str, probed: str) -> None:
    if TOLERANCES[stated.lower()] < TOLERANCES[probed]:
        raise ExportError(
            f"{path} says that the tool computes in {stated}, and these results are in {probed}. "
            "Change its arithmetic, or write another file."
        )


def _update_lists(document: TOMLDocument, faults: Mapping[str, str]) -> None:
    """Put what fails into ``without``. What an earlier run put there, and now passes, goes back."""
    right = [name for name, fault in faults.items() if not fault and name not in FORMS]
    if "layers" not in document and "base" not in document:
        document["layers"] = tomlkit.item(right).multiline(True)
    without: Array = document.setdefault("without", tomlkit.array())
    for name in _MARKED_NAME.findall(without.as_string()):
        if faults.get(name) == "":
            without.remove(name)
            layers = document.get("layers")
            if layers is not None and name in right and name not in layers:
                layers.append(name)
    if new := [name for name, fault in faults.items() if fault and name not in without]:
        for name in new:
            without.add_line(name, comment=_MARK + faults[name])
        without.add_line(indent="")


def _update_rank(path: Path, document: TOMLDocument, fault: str) -> None:
    stated = document.get("limits", {}).get("rank")
    if fault and stated is None:
        limits = document.setdefault("limits", tomlkit.table())
        limits["rank"] = 4
        if not isinstance(limits, InlineTable):  # it has no room for a comment
            limits["rank"].comment(_MARK + fault)
    elif fault and stated > 4:
        raise ExportError(
            f"{path} allows the rank {stated}, and the probe {RANK_5} fails: {fault}. "
            "Lower that limit to 4, or write another file."
        )
    elif not fault and stated == 4 and stated.trivia.comment.startswith(f"# {_MARK}"):
        del document["limits"]["rank"]
