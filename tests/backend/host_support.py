"""Runs many small models through both of the host's languages, with one compilation."""

import dataclasses
import warnings

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from pytorch_to_caffe.api.compile.frontend import Frontend
from pytorch_to_caffe.api.options import Options
from pytorch_to_caffe.backend.host import host_files
from pytorch_to_caffe.ir import ops, snapshot_weights
from pytorch_to_caffe.ir.plan import HostStep, Plan
from pytorch_to_caffe.verify.compiled_host import CompiledHost
from pytorch_to_caffe.verify.hosts import host_file
from sweeps.host_c import STRICT
from tests.support import as_module

LANGUAGES = ["python", "c"]


def graph_of(model, inputs):
    """The graph that convert makes, or None if it refuses the model."""
    with Frontend(as_module(model), tuple(inputs), None, Options()).converted() as converted:
        snapshot_weights(converted.graph)
        return None if converted.blockers or converted.trace.blockers else converted.graph


def plan_of(graphs):
    """A plan with no net, in which each graph is a step with inputs and outputs of its own."""
    steps = []
    for number, graph in enumerate(graphs):
        graph = graph.clone()
        graph.outputs = [graph.add(ops.Dropout(0.0), blob) for blob in graph.outputs]
        for place, blob in enumerate(graph.blobs()):
            blob.name = f"case {number} blob {place}"
        steps.append(HostStep.of(f"case_{number}", graph))
    inputs = [blob for step in steps for blob in step.graph.inputs]
    outputs = [blob for step in steps for blob in step.graph.outputs]
    shapes = {blob.name: blob.shape for blob in inputs + outputs}
    return Plan([blob.name for blob in inputs], steps, [blob.name for blob in outputs], shapes)


class Host:
    """A plan's files in a folder."""

    def __init__(self, plan, folder, formats=(), flags=STRICT):
        for name, content in host_files(plan, formats).items():
            (folder / name).write_bytes(content)
        self.folder, self.compiled = folder, CompiledHost(folder, flags)

    def run(self, language, *inputs, forward=None):
        arrays = [np.asarray(x, np.float32) for x in inputs]
        if language == "c":
            return self.compiled.run(forward, *arrays)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return host_file(self.folder / "host.py")(forward, arrays)


@dataclasses.dataclass
class Batch:
    graphs: dict
    host: Host

    @classmethod
    def of(cls, graphs, folder):
        graphs = {name: graph for name, graph in graphs.items() if graph}
        return cls(graphs, Host(plan_of(graphs.values()), folder))

    def run(self, language, inputs):
        """Each case's outputs, for each case's inputs."""
        results = iter(self.host.run(language, *(x for name in self.graphs for x in inputs[name])))
        return {name: [next(results) for _ in g.outputs] for name, g in self.graphs.items()}


def differences(got, expected, tolerance=1e-4):
    """Say how the outputs of each case differ. NaN and infinities must be in the same places."""
    found = {}
    for name, arrays in got.items():
        tensors = [x for x in tree_leaves(expected[name]) if torch.is_tensor(x)]
        for array, tensor in zip(arrays, tensors, strict=True):
            wanted = tensor.detach().float().numpy()
            scale = min(np.abs(wanted[np.isfinite(wanted)]).max(initial=0.1), 100)
            try:
                assert (array.shape, array.dtype) == (wanted.shape, wanted.dtype)
                np.testing.assert_allclose(array, wanted, tolerance, tolerance * scale)
            except AssertionError as error:
                found[name] = str(error)
    return found
