"""The layers of a prototxt, in today's form whichever of Caffe's three the file has."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

from caffe_proto import Block, FormatError

from .layers import LAYERS

Phase = Enum("Phase", "TRAIN TEST", start=0)

_NET_FIELDS = {
    *("name", "layer", "layers", "input", "input_dim", "input_shape"),
    *("state", "force_backward", "debug_info"),
}
_LAYER_FIELDS = {
    *("name", "type", "bottom", "top", "param", "blobs", "include", "exclude", "phase"),
    *("loss_weight", "propagate_down", "blobs_lr", "weight_decay", "blob_share_mode"),
    *("transform_param", "loss_param"),
}
_OLD_TYPES = {
    **{name.lower(): name for name in LAYERS},
    **{"conv": "Convolution", "pool": "Pooling", "images": "ImageData", "hdf5output": "HDF5Output"},
}
_V0_FIELDS = {"kernelsize": "kernel_size", "biasterm": "bias_term", "cropsize": "crop_size"}


@dataclass
class Entry:
    """One layer, as the file describes it."""

    name: str
    type: str
    bottoms: list[str]
    tops: list[str]
    fields: Block
    own_block: Block | None = None
    """Its settings, where they do not stand in a block of their own."""
    aliases: list[str] = field(default_factory=list)
    """The other blobs that share the memory which it overwrites."""

    @property
    def shared_names(self) -> list[str]:
        """The name under which each of its weights is shared, or an empty one."""
        specs = self.fields.get("param", [])
        return [spec if isinstance(spec, str) else spec.one("name", str, "") for spec in specs]

    def settings(self) -> Block:
        """Find its parameter block. As in Caffe, that of another type has no effect."""
        found = self.own_block
        for name in self.fields if found is None else ():
            if LAYERS[self.type].reads(name):
                found = self.fields.block(name)
            elif name not in _LAYER_FIELDS and not any(c.reads(name) for c in LAYERS.values()):
                raise FormatError(f"the field {name} is not known")
        found = Block(found or {})
        if self.type == "BatchNorm" and self.fields.one("phase", Phase, None) is Phase.TRAIN:
            found.setdefault("use_global_stats", ["false"])
        return found

    def is_included(self, state: Block) -> bool:
        """Tell whether Caffe has it in the phase TEST, at the net's own level and stages."""
        if rules := self.fields.every("include", Block):
            return any(_meets(state, rule) for rule in rules)
        return not any(_meets(state, rule) for rule in self.fields.every("exclude", Block))


def entries_of(net: Block) -> list[Entry]:
    """List the layers of all phases. Inputs that the header declares become an Input layer."""
    if ("layer" in net) == ("layers" in net):
        raise FormatError("it mixes layer and layers" if "layer" in net else "it holds no layers")
    if unknown := sorted(net.keys() - _NET_FIELDS):
        raise FormatError(f"the field {unknown[0]} is not known")
    layers = [*map(_entry, net.every("layer", Block)), *map(_old, net.every("layers", Block))]
    dims = net.get("input_dim", [])
    shapes: list[str | Block] = [Block(dim=dims[n : n + 4]) for n in range(0, len(dims), 4)]
    header = Block(input_param=[Block(shape=net.get("input_shape", shapes))])
    return [Entry("input", "Input", [], net.every("input", str), header), *layers]


def _entry(fields: Block) -> Entry:
    name, kind = fields.one("name", str, ""), fields.one("type", str, "")
    if not kind:
        raise FormatError(f"the layer {name!r} has no type")
    return Entry(name, kind, fields.every("bottom", str), fields.every("top", str), fields)


def _old(fields: Block) -> Entry:
    """Read a V1 layer, or the V0 layer inside it, whose settings stand beside its name."""
    inner = Block({_V0_FIELDS.get(name, name): v for name, v in fields.block("layer").items()})
    entry = _entry(Block(fields | inner))
    words = entry.type.title().replace("_", "")
    entry.type = _OLD_TYPES.get(words.lower(), words)
    if inner:
        entry.own_block = Block({k: v for k, v in inner.items() if k not in _LAYER_FIELDS})
    return entry


def _meets(state: Block, rule: Block) -> bool:
    level, stages = state.one("level", int, 0), set(state.every("stage", str))
    return (
        rule.one("phase", Phase, Phase.TEST) is Phase.TEST
        and rule.one("min_level", int, level) <= level <= rule.one("max_level", int, level)
        and stages.issuperset(rule.every("stage", str))
        and stages.isdisjoint(rule.every("not_stage", str))
    )
