"""The command ``simulate``, and the INT8 figures that other commands show."""

from __future__ import annotations

import dataclasses
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from rich.console import Group

from ...data.loading import load_samples
from ...diagnostics import ExportError, Message, Setting
from .. import documents
from ..job import Job
from ..outcome import Outcome
from ..parser import UsageError
from ..terminal import Step, lines
from .results import summary

if TYPE_CHECKING:
    from ...quantize.simulation import Simulation


class AgreementError(ExportError):
    """The net agrees less with the float model in INT8 than the user asked for."""


def simulate(flags: Namespace, step: Step) -> Outcome:
    """Simulate the model as one net if it exports so, and otherwise as a deployment."""
    job = Job(flags, step)
    try:
        result: Any = job.export()
    except ExportError as error:
        if not error.blockers:
            raise
        from ...api.deploy import deploy as deploy_model  # slow to import

        result = job.run(deploy_model, "Splitting")
    if not flags.dumps:
        summed_up = summary(flags, documents.changes(result), result.warnings, job.weights)
        return with_int8(summed_up, simulation_of(job, result, step), flags)
    samples = load_samples(
        job.data(flags.samples), result._model.example(), result._plan.preprocess
    )
    if samples.rows != len(next(iter(job.inputs)).tensor):
        raise UsageError("--dumps needs the one input that the device ran on, in --samples.")
    step("Comparing the dumps")
    inputs = result._plan.feed(next(samples.batches()).inputs)
    compared = result.simulate_int8().compare_dumps(flags.dumps, *inputs, net=flags.net)
    fault = f"Rounding does not explain the dumps of {', '.join(compared.faults)}."
    return Outcome(
        {"dumps": compared.to_dict()},
        lines(str(compared)),
        None if compared.ok else ExportError(fault),
    )


def simulation_of(job: Job, result: Any, step: Step) -> Simulation | None:
    """Simulate if asked to. With ``--calibration`` that is the default, unless it needs a tool."""
    flags = job.flags
    wanted = True if flags.min_agreement is not None else flags.simulate_int8
    if wanted is None and flags.calibration:
        from ...quantize.scheme import Scheme

        wanted = isinstance(job.target.int8(), Scheme)
    if not wanted:
        return None
    step("Simulating INT8")
    own = flags.samples and not flags.samples[0].isdecimal()
    return result.simulate_int8(samples=job.data(flags.samples) if own else None)


def shortfall(simulation: Simulation | None, flags: Namespace) -> ExportError | None:
    """Hold each agreement that is a share to ``--min-agreement``."""
    if simulation is None or flags.min_agreement is None:
        return None
    shares = [measure for measure in simulation.agreement if measure.unit == "share"]
    if not shares:
        return UsageError(
            "--min-agreement needs an output with class scores, and this model has none. "
            "Read the signal to noise from --json."
        )
    worst = min(shares, key=lambda measure: measure.value)
    if worst.value >= flags.min_agreement:
        return None
    found = f"{worst.name} is {worst.value:.1%}, below {flags.min_agreement:.1%}."
    advice = "" if flags.tune_int8 else Message(" Try ", Setting("tune_int8", True), ".")
    return AgreementError(Message(found, " No file was changed.", advice))


def with_int8(outcome: Outcome, simulation: Simulation | None, flags: Namespace) -> Outcome:
    """Add the figures of a simulation to a command's outcome."""
    if simulation is None:
        return dataclasses.replace(outcome, document=outcome.document | {"int8": None})
    said = outcome.document["warnings"]  # the summary has shown these
    figures = lines("\n".join(line for line in str(simulation).split("\n") if line not in said))
    view = figures if outcome.view is None else Group(outcome.view, "", figures)
    document = outcome.document | {"int8": simulation.to_dict()}
    return Outcome(document, view, outcome.error or shortfall(simulation, flags))
