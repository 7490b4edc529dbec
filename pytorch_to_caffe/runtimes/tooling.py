"""What a target brings to run its nets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from caffe_proto import Schema, load_schema

from .builtin_layers import LayerCode
from .dumps import Dumps
from .runtime import Runtime

if TYPE_CHECKING:
    from ..targets import Target


@dataclass(frozen=True)
class Tooling:
    runtimes: Sequence[type[Runtime]] = ()
    """The first that is installed is the target's default runtime."""
    dump_readers: Sequence[type[Dumps]] = ()
    layers: Mapping[str, LayerCode] = field(default_factory=dict)
    """The built-in runner's code for the layer types that stock Caffe lacks."""


# The targets import this package, so it imports them late.


def toolings() -> dict[str, Tooling]:
    from ..targets import TARGETS

    return {name: tooling_of(name) for name in TARGETS}


def tooling_of(target: Target | str) -> Tooling:
    from . import dpu_runner, opencv_runner, opencv_runtime

    return {
        "dpu": Tooling(layers=dpu_runner.LAYERS),
        "opencv": Tooling([opencv_runtime.OpenCV], layers=opencv_runner.LAYERS),
    }.get(target if isinstance(target, str) else target.name, Tooling())


def schema_of(target: str) -> Schema:
    from ..targets import find_target

    return load_schema(find_target(target).schema)
