"""The Plan: a model as nets for a target and steps for its host. An export is a Plan of one net."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from torch import Tensor

from caffe_proto import Net

from ..data.meaning import Meanings, model_inputs, net_inputs
from ..data.preprocess import Normalization
from ..data.samples import Samples
from ..diagnostics import THE_INPUT, Blocker, Origin
from ..tasks import Task
from . import ops
from .change import Change, Smoothing, Substitution, Tuning
from .graph import Graph
from .grids import Grids
from .node import Blob, Layer, Node
from .op import PerSample, Unweighted
from .shapes import Shape


class Port(NamedTuple):
    """An input or an output of a net."""

    value: str
    """Its name in the plan."""
    blob: str
    """Its name in the prototxt."""
    shape: Shape
    """Its shape in the prototxt. The value has the same elements in the same order."""


@dataclass(frozen=True, eq=False)
class _Step:
    name: str
    graph: Graph
    reads: Sequence[str]
    """The name of the value that each input of the graph takes."""
    writes: Sequence[str]


@dataclass(frozen=True, eq=False)
class HostStep(_Step):
    """Work for the host. Its graph knows no target."""

    reasons: Sequence[str] = ()
    done_by_chip: bool = False
    """It applies only the mean and scale that the chip applies, so the board leaves it out."""

    @classmethod
    def of(
        cls, name: str, graph: Graph, reasons: Sequence[str] = (), done_by_chip: bool = False
    ) -> HostStep:
        """Make a step of a graph whose blobs are named like the plan's values."""
        return cls(name, graph, _names(graph.inputs), _names(graph.outputs), reasons, done_by_chip)


@dataclass(frozen=True, eq=False)
class NetStep(_Step):
    """One net in the target's layers, saved as ``NAME.prototxt`` and ``NAME.caffemodel``."""

    source: Graph | None = None
    """In a deployment, the part of the model that it was made from."""
    substitutions: Sequence[Substitution] = ()
    untuned: Graph | None = None
    """Its graph before tuning, if tuning changed it."""
    normalization: Normalization | None = None
    """If it takes the image: what the vendor's files state of the preprocessing."""
    layers: Sequence[Layer] = ()
    net: Net | None = None
    """Its saved form. This and ``layers`` are there once it is emitted."""

    @property
    def has_custom_layers(self) -> bool:
        return any(isinstance(node.op, ops.Custom) for node in self.graph.nodes)

    @property
    def inputs(self) -> list[Port]:
        return _ports(self.reads, self.graph.inputs)

    @property
    def outputs(self) -> list[Port]:
        return _ports(self.writes, self.graph.outputs)


Step = NetStep | HostStep


class Transfer(PerSample, Unweighted):
    """Passes a value from one step to the next. It gives every input of a net a writer."""

    shape: Shape

    def infer(self, x: Shape) -> Shape:
        return self.shape

    def run(self, x: Tensor) -> Tensor:
        return x.reshape(self.shape and (-1, *self.shape[1:]))


@dataclass(frozen=True, eq=False)
class Plan:
    """Steps in the order that they run. They pass values on by name, and write each only once."""

    inputs: Sequence[str]
    steps: Sequence[Step]
    outputs: Sequence[str]
    """In the model's order."""
    shapes: Mapping[str, Shape]
    """The shape of each value, as the model has it."""
    name: str = ""
    target: str = ""
    is_deployment: bool = False
    """The host's code drives the nets, and takes only the example's shapes."""
    batch_fixed_by: Origin | None = None
    """The first call that is known to tie the steps to the example's batch size."""
    preprocess: Meanings = field(default_factory=dict)
    """What each image or preprocessed input means, by its position."""
    task: Task | None = None
    """What the outputs mean, with none of its settings left open."""
    state: Mapping[int, int] = field(default_factory=dict)
    """For the position of each input that is fed back, that of the output which feeds it."""
    calibration: Samples | None = None
    sequences: Sequence[Samples] = ()
    """With a state: the calibration data's frames, in their order."""
    exact: Graph | None = None
    """The model with the plan's inputs, before it was split or changed. None if it was neither."""
    changes: Sequence[Change] = ()
    substitutions: Sequence[Substitution] = ()
    smoothing: Smoothing | None = None
    tuning: Tuning | None = None
    grids: Grids | None = None
    """The grid of each blob and weight in INT8. The simulation and every writer read this table.

    A deployment has it if there is calibration data and the chip's arithmetic is known. Its nets
    are then in the form that the chip runs, with every norm folded. Their weights are still
    floats, which a reader rounds by the table. An export is saved as it is and quantised by the
    vendor's tool, so only its simulation's copy has a table.
    """
    losses: Sequence[Blocker] = ()
    """What the calibration data shows that INT8 would lose. It can be simulated, but not saved."""
    kept_branches: Sequence[Origin] = ()
    warnings: Sequence[str] = ()
    advice: Callable[[], list[str]] = list
    """Finds the substitutions that would save nets or time."""

    @classmethod
    def of(cls, net: NetStep, shapes: Sequence[Shape] = ()) -> Plan:
        """Make the plan of one net. ``shapes`` are the model's, of the inputs and the outputs."""
        graph = net.graph
        blobs = [*graph.inputs, *graph.outputs]
        names = [blob.name or str(number) for number, blob in enumerate(blobs)]
        reads, writes = names[: len(graph.inputs)], names[len(graph.inputs) :]
        of_name = dict(zip(names, shapes or [blob.shape for blob in blobs], strict=True))
        step = replace(net, reads=reads, writes=writes)
        return cls(reads, [step], writes, of_name, net.name, batch_fixed_by=graph.batch_fixed_by)

    @property
    def nets(self) -> list[NetStep]:
        return [step for step in self.steps if isinstance(step, NetStep)]

    @property
    def resizes(self) -> bool:
        """Whether every step takes any leading size, and treats each row on its own."""
        return not self.is_deployment and self.batch_fixed_by is None

    @property
    def can_run(self) -> bool:
        """False if only the name of some layer is known, as of a custom one."""
        return not any(isinstance(n.op, ops.Opaque) for s in self.steps for n in s.graph.nodes)

    def seen(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Give what the model sees, for the plan's inputs."""
        return model_inputs(inputs, self.preprocess)

    def feed(self, sample: Sequence[Tensor]) -> list[Tensor]:
        """Give the plan's inputs, for a sample as the model sees it."""
        return net_inputs(sample, self.preprocess)

    def with_nets(self, change: Callable[[NetStep], NetStep]) -> Plan:
        steps = [change(step) if isinstance(step, NetStep) else step for step in self.steps]
        return replace(self, steps=steps)

    def clone(self) -> Plan:
        """Copy the graphs. The copy has no grids, since those belong to these blobs and nodes."""
        steps = [replace(step, graph=step.graph.clone()) for step in self.steps]
        return replace(self, steps=steps, grids=None)

    def joined(self) -> Graph:
        """Make one graph of all steps. It holds their own nodes and blobs, not copies."""
        values = {name: Blob(self.shapes[name]) for name in self.inputs}
        whole = Graph(list(values.values()))

        def transfer(name: str, blob: Blob) -> Blob:
            node = Node(Transfer(blob.shape), [values[name]], [blob], THE_INPUT, name=blob.name)
            whole.nodes.append(node)
            return blob

        for step in self.steps:
            for name, blob in zip(step.reads, step.graph.inputs, strict=True):
                transfer(name, blob)
            whole.nodes += step.graph.nodes
            values.update(zip(step.writes, step.graph.outputs, strict=True))
        whole.outputs = [transfer(name, Blob(self.shapes[name])) for name in self.outputs]
        return whole

    def up_to(self, net: NetStep) -> Graph:
        """Make the graph that gives a net its inputs."""
        before = self.steps[: [step.name for step in self.steps].index(net.name)]
        shapes = {**self.shapes, **{port.value: port.shape for port in net.inputs}}
        return Plan(self.inputs, before, net.reads, shapes).joined()

    @functools.cached_property
    def blobs(self) -> dict[str, Blob]:
        """The blob that each step's value is written to, by the value's name."""
        pairs = (zip(step.writes, step.graph.outputs, strict=True) for step in self.steps)
        return {name: blob for of_step in pairs for name, blob in of_step}

    @functools.cached_property
    def labels(self) -> dict[Blob | Node, str]:
        """A name for each blob and node. One that is taken gets its step's name in front."""
        labels: dict[Blob | Node, str] = {}
        blob_names, node_names = set(self.shapes), set(self.inputs)
        for step in self.steps:
            graph = step.graph
            outer = _names([*graph.inputs, *graph.outputs])
            known = dict(zip(outer, [*step.reads, *step.writes], strict=True))
            labels.update(zip(graph.inputs, step.reads, strict=True))
            layers = step.layers if isinstance(step, NetStep) else ()
            for node in [layer.node for layer in layers] or graph.nodes:
                labels[node] = _claim(node.name, step, node_names)
                for blob in node.outputs:
                    if blob.name not in known:
                        known[blob.name] = _claim(blob.name, step, blob_names)
                    labels[blob] = known[blob.name]
        return labels


def _claim(name: str, step: Step, taken: set[str]) -> str:
    while name in taken:
        name = f"{step.name}/{name}"
    taken.add(name)
    return name


def _names(blobs: Sequence[Blob]) -> list[str]:
    return [blob.name for blob in blobs]


def _ports(values: Sequence[str], blobs: Sequence[Blob]) -> list[Port]:
    return [Port(value, blob.name, blob.shape) for value, blob in zip(values, blobs, strict=True)]
