"""What describes a target."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ..convert.builder import Spellings
from ..ir.graph import Graph, Layer


@dataclass(frozen=True)
class Target:
    name: str
    schema: str
    layer_types: frozenset[str]
    spellings: Spellings = field(default_factory=dict)
    """Its own way to write a primitive. One that returns None leaves it to the stock way."""
    passes: Sequence[Callable[[Graph], None]] = ()
    """Rewrites that it needs even without ``optimize``."""
    problems: Callable[[Layer], Iterable[str]] = lambda layer: ()
    """Why it would refuse or miscompute a layer whose type it has."""
    cpu_layers: Callable[[Graph], dict[Layer, str]] | None = None
    """For an accelerator: the layers that fall to the CPU, each with the limit that it breaks."""
    input_ranks: Sequence[int] = range(33)
    max_outputs: int | None = None
    max_name_length: int | None = None
    reserved_suffixes: tuple[str, ...] = ()
    fetches_by_layer: bool = False
    """Outputs are asked for by layer name, so an output's name goes to its layer too."""
    always_copies_batch: bool = False
    """A Reshape's first size must be written as 0."""
    shares_weights: bool = False
    tuned: Target | None = None
    """What stands in for it with ``optimize``: quicker to run, and less plain to read."""
