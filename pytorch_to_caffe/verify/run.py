"""Verifies a Plan: checks the arguments, and puts its files into runtimes."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from .. import runtimes
from ..ambient import float32_defaults
from ..backend.emit import schema_for
from ..backend.files import StrPath, net_files, save_net, write_steps
from ..data.loading import Data
from ..diagnostics import Message, Setting, VerificationError
from ..ir import NetStep, Plan
from ..runtimes import Files, RunError, Runtime
from ..targets import Target
from .chain import MaxChange, check_max_change, with_defaults
from .hosts import HostCode, host_of
from .outcome import Verification
from .samples import Trials
from .saved_net import SavedNet
from .saved_plan import SavedPlan
from .session import Session
from .sides import Model

_FRESH_SAMPLES, _REAL_SAMPLES = 2, 8

Place = Path | tuple[StrPath, StrPath] | None
"""Where a plan's files are: a deployment's folder, or a net's two files. None if not saved yet."""


def verify(
    plan: Plan,
    target: Target,
    model: Model,
    runtime: str | None,
    *,
    samples: int | Data | None,
    tolerance: float | None,
    max_change: MaxChange,
    layers: bool,
    place: Place,
    dumps: StrPath | None,
    code: HostCode,
) -> Verification:
    """Compare a plan's saved files with its model. ``Result.verify`` explains the arguments."""
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise VerificationError(f"The tolerance must be a number from 0 up, not {tolerance}.")
    check_max_change(max_change, plan, target)
    if plan.changes and any(net.has_custom_layers for net in plan.nets):
        warning = "A graph with custom layers cannot be run, so the files must match the model."
        plan = replace(plan, changes=(), warnings=[*plan.warnings, warning])
    max_change = with_defaults(max_change, (change.name for change in plan.changes))
    runtime = runtime or runtimes.default_runtime(target)
    if samples is None:  # noise says little about a change that was fitted to real data
        real = plan.calibration if plan.changes and dumps is None else None
        samples = real.singles().spread(_REAL_SAMPLES) if real else _FRESH_SAMPLES
    with float32_defaults(), loaded(plan, target, runtime, place, dumps, code) as saved:
        trials = Trials(model.side.run, model.example(), samples, plan.preprocess)
        if dumps is not None and (trials.own is None or trials.count != 1):
            start = "Dumps need the one input that the device ran on, in "
            raise VerificationError(Message(start, Setting("samples", [...]), "."))
        running = [net.runtime for net in saved.nets.values()]
        if tolerance is None:
            tolerance = max((one.tolerance for one in running), default=Runtime.tolerance)
        session = Session(saved, model, trials, tolerance, max_change, layers)
        return session.verification(runtime if dumps is None else runtimes.Dumps.name)


@contextmanager
def loaded(
    plan: Plan,
    target: Target,
    runtime: str,
    place: Place,
    dumps: StrPath | None = None,
    code: HostCode = "plan",
) -> Iterator[SavedPlan]:
    """Put the files into a runtime. If it refuses a layer, the error names the call behind it."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, nets = place if isinstance(place, Path) else Path(scratch), {}
        if place is None and plan.is_deployment:
            write_steps(plan, folder, target.bundler().buffers)
        elif place is None:
            save_net(plan.nets[0], folder / "net.prototxt", folder / "net.caffemodel")
            place = folder / "net.prototxt", folder / "net.caffemodel"
        try:
            for step in plan.nets:
                paths = place if isinstance(place, tuple) else net_files(step, folder)
                files = files_of(step, target, *paths)
                dumped = _dumps_of(step, plan, dumps)
                if files.prototxt.parent != Path(scratch) and (runtime != "builtin" or dumped):
                    files.read()  # real Caffe would run a file that lacks weights
                running = runtimes.load(runtime, files, dumped)
                nets[step.name] = SavedNet(running, step.graph, target.is_chip)
            yield SavedPlan(plan, nets, host_of(code, plan, folder) if plan.is_deployment else None)
        except RunError as error:
            raise _with_origin(error, plan) from None


def files_of(step: NetStep, target: Target, prototxt: StrPath, caffemodel: StrPath) -> Files:
    """Describe a net's files to a runtime, with their schema if no runtime knows it."""
    schema = None
    if step.has_custom_layers or not isinstance(target.schema, str):
        schema = schema_for(step.graph, target.schema)
    return Files(Path(prototxt), Path(caffemodel), schema, target)


def _dumps_of(step: NetStep, plan: Plan, dumps: StrPath | None) -> Path | None:
    """Find a net's dumps. Of several nets, one with no folder of its name runs in the runtime."""
    if dumps is None:
        return None
    dumped = [net for net in plan.nets if plan.is_deployment and Path(dumps, net.name).is_dir()]
    if not dumped and len(plan.nets) > 1:
        example = Path(dumps, step.name)
        raise VerificationError(f"Put each net's dumps into a folder of its name, as {example}.")
    return Path(dumps, step.name) if step in dumped else None if dumped else Path(dumps)


def _with_origin(error: RunError, plan: Plan) -> RunError:
    nodes = [node for step in plan.nets for node in step.graph.nodes if node.name == error.layer]
    if len(nodes) != 1:
        return error
    origin = nodes[0].origin
    place = f" ({origin.location})" if origin.location else ""
    reason = f"{error.reason}\nThe layer comes from {origin}{place}."
    return RunError(error.runtime, reason, error.layer)
