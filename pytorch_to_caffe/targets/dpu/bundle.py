"""The files that Xilinx's compiler, or else its quantizer, needs for a deployment's nets."""

from __future__ import annotations

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...backend.board import PcNets, Runner
from ...backend.buffers import BufferFormat, Layout
from ...diagnostics.message import Message, Setting
from ...ir import Graph, Plan
from ..bundle import BundledNet, Bundler, Normalization, Notes
from . import script
from .architecture import Architecture
from .calibration_files import write_calibration
from .data_layers import main_input
from .deploy_files import write_deploy_files
from .pc import int8_nets
from .xmodel import can_write, write_xmodel

_USUAL_BATCHES = 100  # the quantizer's own default


@dataclass(frozen=True)
class DpuBundler(Bundler):
    build: Architecture
    vendor_quantizer: bool = False

    input_layout = output_layout = "NHWC"
    buffers = (
        BufferFormat(
            "dpu",
            "The DPU's int8 steps of `2**-position`. The position is the tensor's `fix_point`.",
            "int8",
            Layout.CHANNELS_LAST,
            rounds_half_up=True,
        ),
    )
    most_tensors = 100
    products = ("compiled/{}.xmodel", "compiled/{}.log", "quantized/{}/*")

    runner = Runner(
        "vart",
        Path(__file__).with_name("vart.cpp"),
        "-lvart-runner -lxir -lglog",
        ["After `compile.sh`, copy the folder to the board, and run `make vart` there."],
    )

    def int8_nets(self, plan: Plan) -> PcNets | None:
        is_ours = plan.grids and all(self.quantized_files(n.name, n.graph) for n in plan.nets)
        return int8_nets(plan) if is_ours else None

    def normalization(self, wanted: Normalization) -> Normalization:
        """Take the means, and a scale that makes the pixels fill the input's 256 steps.

        A step is a power of two, so the model's own scale may leave half of them unused.
        """
        means = wanted.in_order("BGR").mean
        reach = max(max(mean / 128, (255 - mean) / 127) for mean in means)  # levels in a step
        step = 2.0 ** round(math.log2(reach * max(map(abs, wanted.scale))))
        return Normalization(means, (float(f"{step / reach:.6g}"),) * len(means), "BGR")

    def packages(self, takes_image: bool, has_files: bool) -> dict[str, str]:
        """The quantizer reads all but image files from HDF5."""
        return {"h5py": "hdf5"} if self.vendor_quantizer and not has_files else {}

    def quantized_files(self, stem: str, graph: Graph) -> dict[str, str]:
        if self.vendor_quantizer or not can_write(graph):
            return {}
        caffe = ("prototxt", "caffemodel") if self.build.isa.reads_caffe else ()
        deploy_files = {f"deploy_{kind}": f"quantized/{stem}/deploy.{kind}" for kind in caffe}
        return {"xmodel": f"{stem}_int.xmodel", **deploy_files}

    def write(self, nets: Sequence[BundledNet], folder: Path) -> Notes:
        if not nets:
            return Notes()
        quantized, commands, lacking = [], "", []
        for net in nets:
            if net.grids and (files := self.quantized_files(net.stem, net.graph)):
                xmodel, *deploy_files = (folder / name for name in files.values())
                write_xmodel(net.stem, net.graph, net.grids, xmodel)
                if deploy_files:
                    write_deploy_files(net, net.grids, *deploy_files)
                quantized.append(net.stem)
                continue
            if not self.build.isa.reads_caffe:
                commands += script.unquantized(net.stem)
                lacking.append(net)
                continue
            # Only on request does the folder get copies of the user's samples.
            fed = net if self.vendor_quantizer else replace(net, images=None, tensors=None)
            batches = write_calibration(fed, folder)
            blob = shlex.quote(main_input(net.inputs))
            commands += script.quantizing(net.stem, blob, batches or _USUAL_BATCHES)
            lacking += [] if batches else [net]
        script.write_script(script.compiling(quantized) + commands, self.build, folder)
        return Notes(script.readme(self.build, bool(commands)), _warnings(lacking, self.build))


def _warnings(lacking: Sequence[BundledNet], build: Architecture) -> list[str]:
    if not lacking:
        return []
    start = f"The quantizer has no calibration data for {', '.join(net.stem for net in lacking)}. "
    if lacking[0].tensors and not build.isa.reads_caffe:
        return ["An .xmodel cannot hold a layer of your own, so this DPU cannot run its net."]
    if lacking[0].tensors:
        reason = "Only the vendor's quantizer can take a layer of your own. To give it copies of "
        return [start + reason + "your samples, deploy again for dpu:vendor_quantizer=true."]
    return [Message(start, "Deploy again with ", Setting("calibration", ...), ".")]
