"""An export, as far as verification needs it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..backend.emit import Emitted
from ..data.preprocess import Preprocess
from ..frontend.capture import Program
from ..ir import Change, Graph
from ..targets import Target


@dataclass(frozen=True)
class Subject:
    program: Program
    target: Target
    emitted: Emitted
    changes: Sequence[Change]
    preprocess: Preprocess | None
    save: Callable[[Path, Path], None]
    any_batch: Callable[[], bool]
    """Asked only when it matters, since the evidence takes passes of the model."""
    warnings: list[str]

    @property
    def graph(self) -> Graph:
        return self.emitted.graph
