"""What an export can be asked for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .convert.registry import Converter
from .data.preprocess import Preprocess


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of ``export`` and ``trans_net``."""

    target: str = "caffe"
    input_names: Sequence[str] | None = None
    output_names: Sequence[str] | None = None
    optimize: bool = True
    stop_at: Sequence[str] = ()
    keep_branches: bool = False
    converters: Mapping[Any, Converter] = field(default_factory=dict)
    preprocess: Preprocess | None = None
    substitute: Sequence[str] = ()


def as_list(names: Iterable[str]) -> list[str]:
    """One name may stand for a list of one."""
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
