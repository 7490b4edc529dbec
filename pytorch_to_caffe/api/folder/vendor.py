"""Hands a deployment's nets to the target's bundler, with what calibrates each."""

from __future__ import annotations

import functools
import itertools
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from torch import Tensor

from caffe_proto import Array

from ...data.samples import Samples
from ...ir.plan import NetStep
from ...targets.bundle import BundledNet, Notes
from .contents import Contents


def write_vendor_files(contents: Contents, folder: Path) -> Notes:
    bundler, images = contents.target.bundler(), _images(contents)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        spooled = functools.cache(lambda: _spool(contents, bundler.most_tensors, Path(scratch)))

        def tensors(name: str) -> list[Array]:
            pairs = zip(spooled()[name], contents.nets[name].graph.inputs, strict=True)
            return [np.memmap(path, np.float32, "r").reshape(-1, *b.shape) for path, b in pairs]

        nets = []
        for step in (step for step in contents.plan.steps if isinstance(step, NetStep)):
            emitted, normalization = contents.nets[step.name], contents.normalization_of(step)
            net = BundledNet(
                stem=step.name,
                net=emitted.net,
                graph=emitted.graph,
                takes_model_input=step.inputs[0].value == contents.image,
                normalization=normalization,
                images=images if normalization else None,
                tensors=functools.partial(tensors, step.name) if contents.calibration else None,
            )
            nets.append(net)
        return bundler.write(nets, folder)


def _images(contents: Contents) -> Samples | None:
    """Give the calibration data, if the model sees its pixels as it will see the camera's."""
    samples, stated = contents.calibration, contents.preprocess
    if not samples or not samples.paths or not samples.preprocess:
        return None
    shape = contents.plan.shapes[contents.image]
    if stated and stated is not samples.preprocess:
        pairs = zip(*(p.gain_and_offset(shape) for p in (stated, samples.preprocess)), strict=True)
        if stated.model_order != samples.preprocess.model_order or not all(
            a.allclose(b) for a, b in pairs
        ):
            return None
    return samples


def _spool(contents: Contents, most: int, folder: Path) -> dict[str, list[Path]]:
    """Run calibration samples through all steps once, and keep what each net is fed on disk."""
    assert contents.calibration
    rows = (contents.plan.shapes[contents.image] or (1,))[0]
    samples = contents.calibration.singles().spread(most * rows)
    in_graphs = contents.forward()
    paths = {
        name: [folder / f"{name}.{position}" for position in range(len(net.graph.inputs))]
        for name, net in contents.nets.items()
    }

    def forward(name: str, blobs: dict[str, Tensor]) -> Mapping[str, Tensor]:
        for path, x in zip(paths[name], blobs.values(), strict=True):
            with path.open("ab") as file:
                file.write(x.numpy().tobytes())
        return in_graphs(name, blobs)

    for batch in itertools.islice(samples.batches("Computing calibration tensors"), most):
        contents.plan.run(forward, *contents.fed(batch.inputs))
    return paths
