"""Simulation and tuning, as an export and a deployment call them."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from torch import Tensor

from ..ambient import plain_floats
from ..data.loading import Data, load_samples
from ..diagnostics import ExportError, Message, Setting
from ..ir import Graph, ops
from ..quantize import tuning
from ..quantize.feeding import Feeder
from ..quantize.measures import Metric
from ..quantize.pipeline import Pipeline
from ..quantize.scheme import Scheme
from ..quantize.simulation import Simulation, Subject
from ..targets import Target
from .options import Options

__all__ = ["Pipeline", "Subject", "check_options", "simulate", "tune"]

logger = logging.getLogger(__name__)


def check_options(target: Target, options: Options) -> None:
    """Refuse a tuning that cannot be done, before any work."""
    if not options.tune_int8:
        return
    if not isinstance(target.int8(), Scheme):
        reason = f" needs a chip whose INT8 arithmetic is known, and {target.name} is none. Choose "
        raise ExportError(Message(Setting("tune_int8"), reason, "another ", Setting("target"), "."))
    if options.calibration is None:
        raise _needs_samples(Setting("tune_int8"))


@plain_floats()
def tune(
    pipeline: Pipeline,
    target: Target,
    example: Sequence[Tensor],
    options: Options,
    exact: Graph | None = None,
) -> tuning.Tuning:
    """Tune the legal graphs of the nets in place. ``exact`` is the graph before substitutions."""
    scheme = target.int8()
    assert isinstance(scheme, Scheme) and options.calibration is not None
    _require_known_layers(pipeline)
    samples = load_samples(options.calibration, example, options.preprocess)
    feeder = Feeder(pipeline.any_batch, options.preprocess)
    return tuning.tune(pipeline, scheme, samples, feeder, exact)


@plain_floats()
def simulate(
    subject: Subject, data: Data | None, samples: Data | None = None, metric: Metric | None = None
) -> Simulation:
    arithmetic = subject.target.int8()
    if arithmetic is None:
        reason = f"The target {subject.target.name} has no INT8 arithmetic to simulate. Export with"
        raise ExportError(Message(reason, " a chip as the ", Setting("target"), "."))
    if (data := subject.calibration if data is None else data) is None:
        raise _needs_samples("Simulating INT8")
    if metric is not None and not callable(metric):
        raise ExportError("The metric must be a function of the outputs in INT8 and in float.")
    _require_known_layers(subject.pipeline)
    calibration = load_samples(data, subject.example, subject.preprocess)
    tested = None if samples is None else load_samples(samples, subject.example, subject.preprocess)
    simulation = Simulation(subject, arithmetic, calibration, tested, metric)
    for warning in simulation.warnings[len(calibration.warnings) :]:
        logger.warning(warning)
    return simulation


def _needs_samples(what: str | Setting) -> ExportError:
    advice = ": a folder of about 60 images like those that the chip will see, or tensors."
    return ExportError(Message(what, " needs ", Setting("calibration", ...), advice))


def _require_known_layers(pipeline: Pipeline) -> None:
    for node in pipeline.joined().nodes:
        if isinstance(node.op, ops.Opaque):
            raise ExportError(
                f"INT8 cannot be simulated, because only its name is known of the custom layer "
                f"{node.op.type} at {node.origin}. Export the parts before and after it."
            )
