"""What all layers share: settings that are read from the prototxt, and weights that must fit."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from types import UnionType
from typing import Any, ClassVar, get_args, get_origin

from torch import Tensor, nn

from caffe_proto import Array, Block, FormatError

from ...diagnostics.wording import counted
from ...ir import Shape

LAYERS: dict[str, type[Layer]] = {}
"""Each layer type's class."""

ANY = -1
"""A size that only the layer's input decides."""
Shapes = dict[str, Shape | None]

_NO_EFFECT = ("filler", "engine", "force_nd_im2col", "stable_prod_grad", "debug_info")


class Layer(nn.Module):
    """A layer of the type that its class is named after.

    Each annotation of a subclass is a field of its parameter block, with Caffe's default. Any
    other field is refused, so none is ever passed over in silence.
    """

    block: ClassVar[str] = ""
    """The name of that block, if it does not follow from the type."""
    only: ClassVar[dict[str, Any]] = {}
    """Fields that may be given, but only with these values."""
    ignored: ClassVar[tuple[str, ...]] = ()
    learns: ClassVar[bool] = True
    """Whether its weights are parameters. Otherwise they are buffers."""
    weight: Tensor
    bias: Tensor | None

    def __init_subclass__(cls) -> None:
        LAYERS[cls.__name__] = cls

    def __init__(self, settings: Block, bottoms: int, tops: int) -> None:
        super().__init__()
        self.bottoms, self.tops = bottoms, tops
        kinds = self._field_kinds()
        for name in settings:
            if name in kinds:
                setattr(self, name, _read(settings, name, kinds[name]))
            elif name in self.only:
                if settings.one(name, type(value := self.only[name]), value) != value:
                    raise FormatError(f"{name} can only be {str(value).lower()} here")
            elif not name.endswith((*_NO_EFFECT, *self.ignored)):
                raise FormatError(f"the field {name} is not known")
        if missing := [name for name in kinds if not hasattr(self, name)]:
            raise FormatError(f"the field {missing[0]} is missing")
        try:
            inspect.signature(self.forward).bind(*range(bottoms))
        except TypeError:
            raise FormatError(f"it cannot take {counted(bottoms, 'bottom')}") from None

    @classmethod
    def reads(cls, block: str) -> bool:
        """Tell whether this is the name of its parameter block."""
        if cls.block:
            return block == cls.block
        return block.replace("_", "") == f"{cls.__name__.lower().strip('_')}param"

    @classmethod
    @functools.cache
    def _field_kinds(cls) -> dict[str, Any]:
        own = reversed(cls.__mro__[: cls.__mro__.index(Layer)])
        annotations = (inspect.get_annotations(base, eval_str=True).items() for base in own)
        return {name: kind for items in annotations for name, kind in items if kind is not Tensor}

    def weight_shapes(self, rank: int) -> Shapes:
        """Name the weights in Caffe's order. ``rank`` is that of the first stored one."""
        return {}

    def fitted(self, blobs: Sequence[Array]) -> dict[str, Array | None]:
        """Check the stored blobs, and give them their names and their shapes."""
        shapes = self.weight_shapes(blobs[0].ndim if blobs else 0)
        needed = {name: shape for name, shape in shapes.items() if shape is not None}
        if len(blobs) != len(needed):
            raise FormatError(f"it needs {counted(len(needed), 'blob')}, and has {len(blobs)}")
        arrays = map(_with_shape, blobs, needed.values())
        return dict.fromkeys(shapes) | dict(zip(needed, arrays, strict=True))

    def extra_repr(self) -> str:
        given = (name for name in self._field_kinds() if name in vars(self))
        return ", ".join(f"{name}={getattr(self, name)}" for name in given)


def aligned(operand: Tensor, x: Tensor, axis: int) -> Tensor:
    """Shape an operand that matches the axes of ``x`` from ``axis`` on, so that it broadcasts."""
    if operand.ndim == 0:
        return operand
    axes = x.shape[axis:]
    if operand.shape != axes[: operand.ndim]:
        raise ValueError(f"{tuple(operand.shape)} does not match {tuple(x.shape)} at axis {axis}")
    rest = len(axes) - operand.ndim
    return operand.reshape(*operand.shape, *[1] * rest) if rest else operand


def _read(settings: Block, name: str, kind: Any) -> Any:
    if kind == Shape and any(isinstance(value, Block) for value in settings[name]):
        return tuple(settings.block(name).every("dim", int))
    if get_origin(kind) is tuple:
        return tuple(settings.every(name, get_args(kind)[0]))
    return settings.one(name, get_args(kind)[0] if isinstance(kind, UnionType) else kind, None)


def _with_shape(blob: Array, wanted: Shape) -> Array:
    """Old files give every blob four axes, so axes of size 1 in front do not count."""
    padded = (1,) * len(wanted) + blob.shape
    extra, shape = padded[: blob.ndim], padded[blob.ndim :]
    if set(extra) - {1} or any(n not in (ANY, got) for n, got in zip(wanted, shape, strict=True)):
        sizes = (" x ".join(str(n) for n in s).replace("-1", "n") for s in (wanted, blob.shape))
        raise FormatError("it needs a blob of {}, and has one of {}".format(*sizes))
    return blob.reshape(shape)
