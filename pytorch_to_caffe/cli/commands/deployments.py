"""``deploy``, and ``verify``, ``report`` and ``simulate`` for the folder that it writes."""

from __future__ import annotations

import math
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import nn

from ...api.compile import Frontend
from ...api.deploy import SplitResult
from ...api.deploy import deploy as deploy_model
from ...api.folder.checksums import DamageError
from ...api.folder.manifest import MANIFEST, UnknownTarget, read_manifest, stored_target
from ...api.options import Options
from ...api.saved import SavedDeployment
from ...data.preprocess import Preprocess
from ...diagnostics import SaveError
from ...estimate.gate import require_in_time
from ...quantize.simulation import Simulation
from ...report import read_timings
from ...verify.hosts import UntrustedError
from .. import declared, documents
from ..drafts import drafts_of
from ..job import Job, check_int8_flags, metric_of
from ..outcome import Document, Outcome
from ..parser import UsageError
from ..style import for_command
from ..terminal import Step
from .int8 import dumps_compared, shortfall, simulation_of, with_int8
from .results import summary, with_report


def deploy(flags: Namespace, step: Step) -> Outcome:
    folder = flags.output
    _keep_inputs(folder, flags.reads)
    job = Job(flags, step)
    result = job.run(deploy_model, "Splitting")
    require_in_time(result._plan, job.target, flags.max_ms)
    verification = None if flags.no_verify else job.verify(result)
    files, simulation = {}, None
    if verification is None or verification.ok:
        simulation = simulation_of(job, result, step)
        if not shortfall(simulation, flags):
            step("Writing")
            result.save(folder, simulation=simulation or False, min_agreement=flags.min_agreement)
            files["folder"] = folder
    described = _described(result, with_verdict=simulation is None)
    summed_up = summary(flags, described, result.warnings, job.weights, verification, files)
    return with_int8(summed_up, simulation, flags)


def verify(flags: Namespace, step: Step) -> Outcome:
    saved = SavedDeployment(flags.deployment, trust=flags.trust)
    if flags.files:  # after a MODEL
        job = Job(_as_deployed(flags, saved), step)
        result = _with_model(saved, job)
        where = {"folder": saved.folder, "dumps": flags.dumps, "trust": flags.trust}
        verification = job.verify(result, **where)
        return summary(flags, _described(result), result.warnings, job.weights, verification)
    step("Verifying")
    verification = saved.verify(flags.runtime, tolerance=flags.tolerance, check=False)
    return summary(flags, _described(saved), (), None, verification)


def report(flags: Namespace, step: Step) -> Outcome:
    saved = SavedDeployment(flags.deployment, trust=flags.trust)
    timings = read_timings(flags.timings) if flags.timings else None
    own = [*saved.files, saved.folder / MANIFEST]
    damage = []
    with drafts_of(flags.writes, [*flags.reads, *own]) as drafts:
        verification = None
        if not flags.no_verify:
            step("Verifying")
            try:
                verification = saved.verify(flags.runtime, tolerance=flags.tolerance, check=False)
            except (DamageError, UntrustedError) as error:
                damage.append(error.message)  # the stored report is still worth showing
        made = saved.report(
            depth=flags.depth,
            timings=timings,
            verification=verification,
            simulation=_simulated(saved, flags, step) if flags.samples else None,
            worst_samples=flags.worst_samples or 0,
        )
        made.notes.extend(damage)
        if drafts:
            made.save(drafts["report"], flags.format, by=flags.by)
    described, warnings = _described(saved), [*saved.manifest["warnings"], *damage]
    summed_up = summary(flags, described, warnings, None, verification, flags.writes)
    return with_report(summed_up, made, flags)


def simulate(flags: Namespace, step: Step) -> Outcome:
    saved = SavedDeployment(flags.deployment)
    if flags.dumps:
        return dumps_compared(saved, flags.calibration, list(map(Path, flags.samples)), flags, step)
    simulation = _simulated(saved, flags, step)
    summed_up = summary(flags, _described(saved, with_verdict=False), (), None)
    return with_int8(summed_up, simulation, flags)


def _simulated(saved: SavedDeployment, flags: Namespace, step: Step) -> Simulation:
    check_int8_flags(flags, saved._target)
    metric, samples = metric_of(flags), list(map(Path, flags.samples)) or None
    if flags.min_agreement and not flags.task:
        saved._require_share()
    step("Simulating INT8")
    found = saved.simulate_int8(flags.calibration, samples=samples, metric=metric, task=flags.task)
    return found._held_to(flags.min_agreement)


def _keep_inputs(folder: Path, inputs: list[Path]) -> None:
    """Refuse an input that is part of the earlier deployment, whose files are replaced."""
    if not (folder / MANIFEST).exists():
        return
    root = folder.resolve()
    files = [(folder / name).resolve() for name in read_manifest(folder)["files"]]
    replaced = {*files, *(up for file in files for up in file.parents if root in up.parents)}
    for path in inputs:
        if path.resolve() in replaced:
            reason = OSError(f"that would replace the input {path}. Choose another folder")
            raise SaveError.of([folder], reason)


def _with_model(saved: SavedDeployment, job: Job) -> SplitResult:
    """Pair the model with the folder's own Plan, or deploy it again if the folder holds none."""

    def paired(model: nn.Module, args: Any, kwargs: Any, **options: Any) -> SavedDeployment:
        return saved._with_model(Frontend(model, args, kwargs, Options(**options)))

    if not saved._plan.can_run:
        return job.run(deploy_model, "Splitting")
    if not job.flags.samples:  # its changes were judged on real data, when it was deployed
        job.flags.max_change = job.flags.max_change or [("", math.inf)] * bool(saved._plan.changes)
    return job.run(paired, "Tracing")


def _as_deployed(flags: Namespace, saved: SavedDeployment) -> Namespace:
    """Fill in the flags that were not given from the folder's own record."""
    manifest = saved.manifest
    stored: dict[str, Any] = dict(manifest.get("options", {}))
    stored["task"] = None  # only its name is recorded here, and verifying does not need it
    if saved._plan.can_run:  # nothing is fitted again
        stored |= {"calibration": None, "tune_int8": None, "state": None}
    if isinstance(each := stored.get("preprocess"), list):
        stored["pixel_inputs"] = [number for number, one in enumerate(each, 1) if one]
        each = next(filter(None, each), None)
    stored |= each or {}
    stored["target"] = stored_target(manifest, flags.deployment)
    if isinstance(stored["target"], UnknownTarget) and not flags.target:
        raise UsageError(
            "The folder's target is not a built-in one, or its settings or its arch.json cannot "
            "be read. Give --target."
        )
    if str(stored.get("calibration")).startswith("<") and not flags.calibration:
        raise UsageError("The folder does not record its calibration data. Give --calibration.")
    names = (*declared.names(Options), *declared.names(Preprocess), "pixel_inputs")
    unset = {name: stored.get(name) for name in names if getattr(flags, name) is None}
    shapes = ["x".join(map(str, value["shape"])) for value in manifest["inputs"]]
    return Namespace(**vars(flags) | unset | {"input": flags.input or shapes})


def _described(result: SplitResult, with_verdict: bool = True) -> Document:
    """Describe a deployment, with the verdict that its folder has or the reason for none."""
    inventory = result._inventory()
    verdict, time = inventory.verdict if with_verdict else None, inventory.frame_time
    deployment = {
        "name": result.name,
        "target": result.target,
        "inputs": documents.blobs(result.inputs),
        "outputs": documents.blobs(result.outputs),
        "steps": list(map(asdict, result.steps)),
        "chip_share": result.chip_share,
        "frame_time": time and time.to_dict(),
        "advice": list(map(for_command, result.advice)),
    }
    described = {"deployment": deployment, "verdict": verdict and documents.verdict(verdict)}
    return described | documents.changes(result)
