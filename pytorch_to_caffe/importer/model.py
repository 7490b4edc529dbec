"""The module that runs a net's layers in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch import Tensor, nn

from ..ir import Shape
from ..tasks import Task
from .entries import Entry
from .layers import Layer


class Step(NamedTuple):
    path: str
    bottoms: list[str]
    tops: list[str]
    aliases: list[str]


class CaffeModel(nn.Module):
    """A Caffe net. It takes its inputs in order or by name, and gives a tensor or a tuple."""

    def __init__(
        self,
        name: str,
        input_shapes: dict[str, Shape | None],
        layers: Sequence[tuple[Entry, Layer]],
        output_names: list[str],
    ) -> None:
        super().__init__()
        self.net_name = name
        self.input_shapes = input_shapes
        """Each input blob's shape, or None if the file does not tell it."""
        self.output_names = output_names
        self.task: Task | None = None
        """What the outputs mean, if the file says so. An export takes it by default."""
        self.transformations: dict[str, str] = {}
        """What the data layer did to each input's pixels, and the model does not do."""
        self.steps: list[Step] = []
        names = [entry.name or entry.type for entry, _ in layers]
        for path, (entry, layer) in zip(_paths(names, dir(self)), layers, strict=True):
            *outer, last = path.split(".")
            parent: nn.Module = self
            for part in outer:
                if not hasattr(parent, part):
                    parent.add_module(part, nn.Module())
                parent = getattr(parent, part)
            parent.add_module(last, layer)
            self.steps.append(Step(path, entry.bottoms, entry.tops, entry.aliases))

    def forward(self, /, *inputs: Tensor, **named: Tensor) -> Tensor | tuple[Tensor, ...]:
        fed = dict(zip(self.input_shapes, inputs, strict=False)) | named
        if len(fed) != len(inputs) + len(named) or fed.keys() != self.input_shapes.keys():
            raise TypeError(f"the net takes these inputs: {', '.join(self.input_shapes)}")
        blobs = {name: x if x.is_floating_point() else x.float() for name, x in fed.items()}
        for step in self.steps:
            self.run_step(step, blobs)
        outputs = tuple(blobs[name] for name in self.output_names)
        return outputs[0] if len(outputs) == 1 else outputs

    def run_step(self, step: Step, blobs: dict[str, Tensor]) -> None:
        """Run one layer, and add its tops to ``blobs``."""
        tops = self.get_submodule(step.path)(*(blobs[name] for name in step.bottoms))
        tops = [tops] if isinstance(tops, Tensor) else tops
        if len(tops) < len(step.tops):
            raise ValueError(f"it cannot give {len(step.tops)} tops")
        blobs.update(zip(step.tops, tops, strict=False))
        for name in filter(blobs.__contains__, step.aliases):
            blobs[name] = tops[0].reshape(blobs[name].shape)


def _paths(names: Sequence[str], attributes: Sequence[str]) -> Iterator[str]:
    """Make a module's path of each name. Where PyTorch cannot have it, underscores follow."""
    reserved = {"", *attributes}
    split = [[f"{p}_" if p in reserved else p for p in name.split(".")] for name in names]
    taken = {".".join(parts[:n]) for parts in split for n in range(1, len(parts))}
    for path in map(".".join, split):
        while path in taken:
            path += "_"
        taken.add(path)
        yield path
