"""What each command does. None of them prints: each returns what there is to show."""

from __future__ import annotations

import dataclasses
import json
import logging
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from logging.handlers import BufferingHandler
from pathlib import Path

from .. import runtimes
from ..api.result import Export
from ..report import read_timings
from ..verify import MismatchError, Verification
from . import documents, paths, views
from .drafts import drafts_of
from .job import Job
from .matching import export_like
from .outcome import Outcome
from .terminal import Step, plain


def run(flags: Namespace, step: Step) -> Outcome:
    """Run the command, and note what the library logs as warnings meanwhile."""
    logger, noted = logging.getLogger("pytorch_to_caffe"), BufferingHandler(sys.maxsize)
    noted.setLevel(logging.WARNING)
    flags.logged = noted.buffer
    logger.addHandler(noted)
    try:
        return _COMMANDS[flags.command](flags, step)
    finally:
        logger.removeHandler(noted)


def convert(flags: Namespace, step: Step) -> Outcome:
    files = flags.writes
    verification = None
    # For a folder of images, the library itself writes the prototxt together with its pictures.
    with_pictures = flags.calibration_list and Path(flags.calibration_list).is_dir()
    drafted = {k: path for k, path in files.items() if k != "calibration" or not with_pictures}
    try:
        with drafts_of(drafted, flags.reads) as drafts:
            job = Job(flags, step)
            result = job.export()
            step("Writing")
            net_files = drafts["prototxt"], drafts["caffemodel"]
            result.save(*net_files)
            if "calibration" in drafts:
                _save_calibration(result, drafts["calibration"], flags)
            if not flags.no_verify:
                verification = job.verify(result, net_files)
                if not verification.ok:
                    raise _mismatch(verification)
            if flags.report:
                step("Reporting")
                result.report(drafts["report"], format=flags.format, verification=verification)
            if with_pictures:
                _save_calibration(result, files["calibration"], flags)
    except MismatchError as mismatch:
        return _summary(job, result, verification, error=mismatch)
    return _summary(job, result, verification, files)


def check(flags: Namespace, step: Step) -> Outcome:
    job = Job(flags, step)
    return _summary(job, job.export())


def verify(flags: Namespace, step: Step) -> Outcome:
    files = paths.net_files(flags.files)
    job = Job(flags, step)
    result = export_like(runtimes.Files(*files), job)
    verification = job.verify(result, files)
    mismatch = None if verification.ok else _mismatch(verification)
    return _summary(job, result, verification, error=mismatch)


def report(flags: Namespace, step: Step) -> Outcome:
    files, format = flags.writes, flags.format or "table"
    timings = read_timings(flags.timings) if flags.timings else None
    with drafts_of(files, flags.reads) as drafts:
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
    from .. import catalog  # slow to import

    step("Exporting a sample of each operator")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the samples include deprecated operators
        if flags.markdown:
            table = catalog.markdown_table()
            return Outcome({"markdown": table}, table)
        rows = list(map(dataclasses.asdict, catalog.support(flags.target)))
    document = {"target": flags.target, "operators": rows}
    return Outcome(document, views.operators(document))


def probe(flags: Namespace, step: Step) -> Outcome:
    from .probe import probe  # slow to import

    return probe(flags, step)


def install(flags: Namespace, step: Step) -> Outcome:
    name = getattr(flags, "runtime", "caffe")
    step("")  # the installer shows its own progress
    if (environment := runtimes.environments().get(name)) and not environment.is_available:
        print(environment.notice, file=sys.stderr)
    home = runtimes.install_runtime(name, show_progress=sys.stderr.isatty())
    title = runtimes.environments()[name].title
    return Outcome({"folder": str(home)}, plain(f"{title} is installed in {home}"))


_COMMANDS: dict[str, Callable[[Namespace, Step], Outcome]] = {
    "convert": convert,
    "check": check,
    "verify": verify,
    "report": report,
    "ops": ops,
    "probe": probe,
    "install": install,
    "install-caffe": install,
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


def _summary(
    job: Job,
    result: Export,
    verification: Verification | None = None,
    files: dict[str, Path] | None = None,
    error: Exception | None = None,
) -> Outcome:
    logged = [log.getMessage() if log.args else log.msg for log in job.flags.logged]
    document = documents.summary(result, job.weights, verification, files, logged)
    return Outcome(document, views.summary(document, getattr(job.flags, "layers", False)), error)
