"""What a target brings to run its nets."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ..diagnostics.typed import require_known
from .builtin_layers import LayerCode
from .dumps import Dumps
from .runtime import Runtime

VENDORS = ("opencv", "dpu", "nnie", "rknn", "sophgo", "mnn")
"""The targets whose folder has a ``tooling.py``. It is loaded by name, as a plug-in is."""


@dataclass(frozen=True)
class Tooling:
    runtimes: Sequence[type[Runtime]] = ()
    """The first that is installed is the target's default runtime."""
    dump_readers: Sequence[type[Dumps]] = ()
    layers: Mapping[str, LayerCode] = field(default_factory=dict)
    """The built-in runner's code for the layer types that stock Caffe lacks."""
    schema: str = "caffe"
    """The schema that has the fields of those layers."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments for its runtimes, such as the chip."""


class HasTooling(Protocol):
    def tooling(self) -> Tooling: ...


def toolings() -> list[Tooling]:
    return [tooling_of(name) for name in VENDORS]


def tooling_of(target: HasTooling | str | None) -> Tooling:
    """Give the tooling of a target, or of a built-in target's name."""
    if target is None or target == "caffe":
        return Tooling()
    if not isinstance(target, str):
        return target.tooling()
    require_known([target], ["caffe", *VENDORS], "target")
    return importlib.import_module(f"..targets.{target}.tooling", __package__).TOOLING
