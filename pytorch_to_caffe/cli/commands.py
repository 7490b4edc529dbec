"""What each command does. None of them prints: each returns what there is to show."""

from __future__ import annotations

import dataclasses
import json
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from rich.console import RenderableType

from .. import catalog, runtimes
from ..api.result import Export
from ..report import read_timings
from ..verify import MismatchError, Verification
from . import documents, paths, views
from .drafts import drafts_of
from .job import Job
from .matching import export_like
from .terminal import Step, plain


@dataclasses.dataclass(frozen=True)
class Outcome:
    document: documents.Document
    """For ``--json``."""
    view: RenderableType | None = None
    """For a reader."""
    error: BaseException | None = None


def convert(flags: Namespace, step: Step) -> Outcome:
    prototxt, caffemodel = paths.net_files(flags.output)
    files = {"prototxt": prototxt, "caffemodel": caffemodel}
    if flags.calibration_list:
        files["calibration"] = prototxt.with_suffix(".calibration.prototxt")
    if flags.report:
        files["report"], format = flags.report, paths.report_format(flags.report)
    verification = None
    try:
        with drafts_of(files) as drafts:
            job = Job(flags, step)
            result = job.export()
            step("Writing")
            net_files = drafts["prototxt"], drafts["caffemodel"]
            result.save(*net_files)
            if flags.calibration_list:
                _save_calibration(result, drafts["calibration"], flags)
            if not flags.no_verify:
                verification = job.verify(result, net_files)
                if _fails(result, verification):
                    raise MismatchError(verification)
            if flags.report:
                step("Reporting")
                result.report(drafts["report"], format=format, verification=verification)
    except MismatchError as mismatch:
        return _summary(job, result, verification, error=mismatch)
    return _summary(job, result, verification, files)


def check(flags: Namespace, step: Step) -> Outcome:
    job = Job(flags, step)
    return _summary(job, job.export())


def verify(flags: Namespace, step: Step) -> Outcome:
    files = paths.given_net_files(flags.files)
    job = Job(flags, step)
    result = export_like(runtimes.Files(*files), job)
    verification = job.verify(result, files)
    mismatch = MismatchError(verification) if _fails(result, verification) else None
    return _summary(job, result, verification, error=mismatch)


def report(flags: Namespace, step: Step) -> Outcome:
    files = {"report": flags.output} if flags.output else {}
    format = flags.format or (paths.report_format(flags.output) if files else "table")
    timings = read_timings(flags.timings) if flags.timings else None
    with drafts_of(files) as drafts:
        job = Job(flags, step)
        result = job.export()
        verification = None if flags.no_verify else job.verify(result)
        step("Reporting")
        made = result.report(
            drafts.get("report"),
            format=format,
            by=flags.by,
            depth=flags.depth,
            timings=timings,
            verification=verification,
        )
    summary = _summary(job, result, verification, files)
    if files:
        return summary
    document = summary.document | {"report": json.loads(made.render("json"))}
    is_usual_table = format == "table" and flags.by is None
    return Outcome(document, made if is_usual_table else made.render(format, by=flags.by))


def ops(flags: Namespace, step: Step) -> Outcome:
    step("Exporting a sample of each operator")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the samples include deprecated operators
        if flags.markdown:
            table = catalog.markdown_table()
            return Outcome({"markdown": table}, table)
        rows = list(map(dataclasses.asdict, catalog.support(flags.target)))
    document = {"target": flags.target, "operators": rows}
    return Outcome(document, views.operators(document))


def install_caffe(flags: Namespace, step: Step) -> Outcome:
    home = runtimes.install_caffe(show_progress=sys.stderr.isatty())
    return Outcome({"folder": str(home)}, plain(f"Caffe 1.0 is installed in {home}"))


COMMANDS: dict[str, Callable[[Namespace, Step], Outcome]] = {
    "convert": convert,
    "check": check,
    "verify": verify,
    "report": report,
    "ops": ops,
    "install-caffe": install_caffe,
}


def _save_calibration(result: Export, path: Path, flags: Namespace) -> None:
    result.save_calibration(
        path,
        flags.calibration_list,
        root_folder=flags.calibration_root,
        batch_size=flags.calibration_batch,
        mean=flags.calibration_mean,
        scale=flags.calibration_scale,
    )


def _fails(result: Export, verification: Verification) -> bool:
    """After a substitution the values are meant to differ."""
    return not verification.ok and not result.substitutions


def _summary(
    job: Job,
    result: Export,
    verification: Verification | None = None,
    files: dict[str, Path] | None = None,
    error: Exception | None = None,
) -> Outcome:
    document = documents.summary(result, job.weights, verification, files)
    return Outcome(document, views.summary(document, getattr(job.flags, "layers", False)), error)
