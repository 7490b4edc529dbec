"""What a target brings to run its nets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from caffe_proto import Schema, load_schema

from ..targets import TARGETS, find_target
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


def toolings() -> dict[str, Tooling]:
    return {name: tooling_of(name) for name in TARGETS}


def tooling_of(target: Target | str) -> Tooling:
    return find_target(target).tooling()


def schema_of(target: str) -> Schema:
    return load_schema(find_target(target).schema)
