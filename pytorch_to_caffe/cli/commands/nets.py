"""The commands that export a model as one net."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from ... import runtimes
from ...api.export import Export
from ...ir.sharing import borrowed_weights
from ...report import read_timings
from ...verify import Verification
from .. import documents, paths
from ..drafts import drafts_of
from ..job import Job
from ..matching import export_like
from ..outcome import Outcome
from ..parser import UsageError
from ..terminal import Step
from .int8 import shortfall, simulation_of, with_int8
from .results import summary, with_report


class _Rejected(Exception):
    """Drops the drafts. The outcome says why."""


def convert(flags: Namespace, step: Step) -> Outcome:
    files = flags.writes
    verification, simulation = None, None
    # The library itself writes the calibration prototxt, together with its images.
    drafted = {kind: path for kind, path in files.items() if kind != "calibration"}
    try:
        with drafts_of(drafted, flags.reads) as drafts:
            job = Job(flags, step)
            if reason := job.target.why_not_caffe():
                raise UsageError(f"{reason} Use the command deploy, with --calibration.")
            with borrowed_weights():  # they go straight from the model into the file
                result = job.export()
            step("Writing")
            net_files = drafts["prototxt"], drafts["caffemodel"]
            result.save(*net_files)
            if not flags.no_verify:
                verification = job.verify(result, files=net_files, dumps=flags.dumps)
                if not verification.ok:
                    raise _Rejected
            if shortfall(simulation := simulation_of(job, result, step), flags):
                raise _Rejected
            if flags.report:
                step("Reporting")
                made = result.report(verification=verification, simulation=simulation)
                made.save(drafts["report"], flags.format)
            if flags.calibration_list:
                _save_calibration(result, files["calibration"], flags)
    except _Rejected:
        files = {}
    return with_int8(_summary(job, result, verification, files), simulation, flags)


def check(flags: Namespace, step: Step) -> Outcome:
    job = Job(flags, step)
    result = job.export()
    result._refuse_losses()
    return _summary(job, result)


def verify(flags: Namespace, step: Step) -> Outcome:
    files = paths.net_files(flags.files)
    job = Job(flags, step)
    result = export_like(runtimes.Files(*files), job)
    return _summary(job, result, job.verify(result, files=files, dumps=flags.dumps))


def report(flags: Namespace, step: Step) -> Outcome:
    timings = read_timings(flags.timings) if flags.timings else None
    with drafts_of(flags.writes, flags.reads) as drafts:
        job = Job(flags, step)
        result = job.export()
        verification = None if flags.no_verify else job.verify(result, dumps=flags.dumps)
        simulation = simulation_of(job, result, step)
        step("Reporting")
        made = result.report(
            depth=flags.depth,
            timings=timings,
            verification=verification,
            simulation=simulation,
            worst_samples=flags.worst_samples or 0,
        )
        if drafts:
            made.save(drafts["report"], flags.format, by=flags.by)
    summed_up = with_int8(_summary(job, result, verification, flags.writes), simulation, flags)
    return with_report(summed_up, made, flags)


def _save_calibration(result: Export, path: Path, flags: Namespace) -> None:
    result.save_calibration(
        path,
        flags.calibration_list,
        root_folder=flags.calibration_root,
        batch_size=flags.calibration_batch,
        mean=flags.calibration_mean,
        scale=flags.calibration_scale,
    )


def _summary(
    job: Job,
    result: Export,
    verification: Verification | None = None,
    files: dict[str, Path] | None = None,
) -> Outcome:
    return summary(
        job.flags, documents.export(result), result.warnings, job.weights, verification, files
    )
