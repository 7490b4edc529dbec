"""Hands a deployment's nets to the target's bundler, with what calibrates each."""

from __future__ import annotations

import functools
import itertools
import tempfile
from pathlib import Path

import numpy as np

from caffe_proto import Array

from ...data.samples import Samples
from ...diagnostics import ExportError, Message, Setting
from ...ir import Blob, Graph, Plan, ops
from ...ir.plan import NetStep
from ...quantize.feeding import calibrating, inputs_for, net_feeds
from ...targets.bundle import BundledNet, Bundler, Notes


def check_calibration(plan: Plan, bundler: Bundler) -> None:
    """Refuse a plan whose calibration data could not be written."""
    if not plan.calibration:
        return
    has_files = plan.calibration.paths is not None
    for takes_image in {net.normalization is not None for net in plan.nets}:
        bundler.require_packages(takes_image, takes_image and has_files)
    for node in () if plan.can_run else _reaching_nets(plan).nodes:
        if isinstance(node.op, ops.Custom):
            reason = (
                f"The net after the custom layer {node.op.type} at {node.origin} cannot be "
                "calibrated, because only the layer's name is known. Deploy without "
            )
            way_out = ", or deploy the parts before and after that layer."
            raise ExportError(Message(reason, Setting("calibration"), way_out))


def write_vendor_files(plan: Plan, bundler: Bundler, folder: Path) -> Notes:
    samples = plan.calibration and calibrating(plan, plan.calibration, bundler.most_tensors)[0]
    images = samples if samples and samples.paths else None
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        spooled = functools.cache(lambda: _spool(plan, samples, Path(scratch)))

        def tensors(step: NetStep) -> list[Array]:
            paths = ((spooled()[blob], blob.shape) for blob in step.graph.inputs)
            return [np.memmap(path, np.float32, "r").reshape(-1, *shape) for path, shape in paths]

        def bundled(step: NetStep) -> BundledNet:
            assert step.net
            return BundledNet(
                stem=step.name,
                net=step.net,
                graph=step.graph,
                normalization=step.normalization,
                images=images if step.normalization else None,
                tensors=functools.partial(tensors, step) if plan.calibration else None,
                grids=plan.grids,
            )

        return bundler.write(list(map(bundled, plan.nets)), folder)


def _reaching_nets(plan: Plan) -> Graph:
    """Make the graph that gives every net its inputs."""
    whole = plan.joined()
    return whole.extract(whole.inputs, [blob for net in plan.nets for blob in net.graph.inputs])


def _spool(plan: Plan, samples: Samples | None, folder: Path) -> dict[Blob, Path]:
    """Run calibration samples through all steps once, and keep what each net is fed on disk."""
    assert samples
    fed = [blob for net in plan.nets for blob in net.graph.inputs]
    paths = {blob: folder / str(number) for number, blob in enumerate(fed)}
    for feeds in net_feeds(plan, inputs_for(plan, samples, "Computing calibration tensors")):
        for path, x in zip(paths.values(), itertools.chain(*feeds), strict=True):
            with path.open("ab") as file:
                file.write(x.numpy().tobytes())
    return paths
