"""The command ``simulate``, and the INT8 figures that other commands show."""

from __future__ import annotations

import dataclasses
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from rich.console import Group

from ...data.loading import load_samples
from ...diagnostics import ExportError
from ...quantize.accuracy.gate import AgreementError
from .. import documents
from ..job import Job
from ..outcome import Outcome
from ..parser import UsageError
from ..style import for_command
from ..terminal import Step, lines
from .results import summary

if TYPE_CHECKING:
    from ...api.result import Result
    from ...quantize.simulation import Simulation


def simulate(flags: Namespace, step: Step) -> Outcome:
    """Simulate the model as one net if it exports so, and otherwise as a deployment."""
    job = Job(flags, step)
    result = job.export_or_deploy()
    if flags.dumps:
        return dumps_compared(result, None, job.data(flags.samples), flags, step)
    simulation = simulation_of(job, result, step)
    summed_up = summary(flags, documents.changes(result), result.warnings, job.weights)
    return with_int8(summed_up, simulation, flags)


def dumps_compared(result: Result, data: Any, given: Any, flags: Namespace, step: Step) -> Outcome:
    """Compare a device's dumps for the input ``given`` with a simulation calibrated on ``data``."""
    example = result._model.example()
    samples = load_samples(given, example, result._plan.preprocess)
    if samples.rows != len(example[0]):
        raise UsageError("--dumps needs the one input that the device ran on, in --samples.")
    step("Comparing the dumps")
    inputs = result._plan.feed(next(samples.batches()).inputs)
    simulation = result.simulate_int8(data, samples=samples)
    compared = simulation.compare_dumps(flags.dumps, *inputs, net=flags.net)
    fault = f"Rounding does not explain the dumps of {', '.join(compared.faults)}."
    return Outcome(
        {"dumps": compared.to_dict()},
        lines(str(compared)),
        None if compared.ok else ExportError(fault),
    )


def simulation_of(job: Job, result: Result, step: Step) -> Simulation | None:
    flags = job.flags
    if not job.simulates(result):
        return None
    step("Simulating INT8")
    own = flags.samples and not flags.samples[0].isdecimal()
    samples = job.data(flags.samples) if own else None
    return result.simulate_int8(samples=samples, metric=job.metric)._held_to(flags.min_agreement)


def shortfall(simulation: Simulation | None, flags: Namespace) -> AgreementError | None:
    """Give the error for a net that is not fit to ship, unless ``--min-agreement`` is 0."""
    if simulation is None or flags.min_agreement == 0:
        return None
    verdict = simulation.verdict
    return AgreementError(verdict) if verdict.status == "ruined" else None


def with_int8(outcome: Outcome, simulation: Simulation | None, flags: Namespace) -> Outcome:
    """Add the figures and the verdict of a simulation to a command's outcome."""
    if simulation is None:
        return dataclasses.replace(outcome, document=outcome.document | {"int8": None})
    verdict, refusal = simulation.verdict, shortfall(simulation, flags)
    said = outcome.document["warnings"]  # the summary has shown these
    told = [*simulation._figures(), *(x for x in simulation.warnings if for_command(x) not in said)]
    if outcome.error or not refusal or flags.command == "report":  # or else the error says it
        told += verdict.lines(with_blame=False)
    figures = lines("\n".join(map(for_command, told)))
    view = figures if outcome.view is None else Group(outcome.view, "", figures)
    judged = {"verdict": documents.verdict(verdict)}
    document = outcome.document | judged | {"int8": simulation.to_dict() | judged}
    return Outcome(document, view, outcome.error or refusal)
