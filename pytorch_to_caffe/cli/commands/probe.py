"""The command ``probe``."""

from __future__ import annotations

from argparse import Namespace

from rich.console import Group

from .. import probing
from ..drafts import drafts_of
from ..outcome import Outcome
from ..terminal import Step, plain


def probe(flags: Namespace, step: Step) -> Outcome:
    """Write the probes or, given a file to write the target to, judge their results."""
    folder = flags.folder
    if flags.output is None:
        step("Writing the probes")
        stems = probing.write_probes(folder)
        said = f"Wrote {len(stems)} nets. {folder / 'README.md'} says what to do with them."
        warnings = [record.getMessage() for record in flags.logged]
        view = Group(*map(plain, [*warnings, said]))
        return Outcome({"folder": str(folder), "probes": stems, "warnings": warnings}, view)
    with drafts_of(flags.writes, flags.reads) as drafts:
        findings = probing.judge(folder, folder / "results", flags.arithmetic)
        faults = {finding.probe: finding.fault for finding in findings if finding.fault}
        text = probing.updated_target(flags.output, findings, flags.arithmetic)
        drafts["target"].write_text(text, encoding="utf-8")
    lines = [
        *(plain(f"{name:<34}{fault}") for name, fault in faults.items()),
        plain(f"{len(findings) - len(faults)} of {len(findings)} probes are right."),
        plain(f"Wrote {flags.output}. Give it to --target."),
    ]
    document = {"files": {"target": str(flags.output)}, "probes": dict(findings)}
    return Outcome(document, Group(*lines))
