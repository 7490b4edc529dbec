"""The record of a forward pass: plain data flow, with no views and no writes."""

from __future__ import annotations

import functools
from collections.abc import Container, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import torch

from ...diagnostics import Blocker, Origin
from ...torch_private import OperatorInfo

T = TypeVar("T")

# Most arguments are of these types, so they are skipped first.
_PLAIN: frozenset[type] = frozenset({int, float, bool, str, type(None)})

READ_VIEW = "p2c::read_view"
WRITE_VIEW = "p2c::write_view"


class Grid(NamedTuple):
    """The values that a quantised tensor can hold: ``(level - zero) * scale``."""

    scale: float
    zero: int
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Grid | None:
        if tensor.is_quantized and tensor.qscheme() == torch.per_tensor_affine:
            return cls(tensor.q_scale(), tensor.q_zero_point(), tensor.dtype)
        return None


@dataclass(frozen=True, eq=False)
class Symbol:
    """An activation: a tensor that depends on the inputs. Its values are not kept."""

    index: int
    shape: tuple[int, ...]
    dtype: torch.dtype
    largest_integer: int = 0
    grid: Grid | None = None


@dataclass(eq=False)
class Constant:
    """A tensor that does not depend on the inputs, as it was when it was read."""

    tensor: torch.Tensor


class Layout(NamedTuple):
    """Where a tensor lies in its storage."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Layout:
        shape = tuple(tensor.shape)
        # The stride of an axis of size 1 means nothing, and PyTorch changes it freely.
        strides = tuple(s if n > 1 else 0 for n, s in zip(shape, tensor.stride(), strict=True))
        return cls(shape, strides, int(tensor.storage_offset()), tensor.dtype)


@dataclass(eq=False)
class Node:
    """One operator, or one whole call that has a converter."""

    key: Hashable
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: list[Symbol]
    origin: Origin
    operator: OperatorInfo | None = None

    @property
    def name(self) -> str:
        """The operator without its library and overload: ``max`` for ``aten::max.dim``."""
        return str(self.key).partition("::")[2].partition(".")[0]

    @property
    def is_aten(self) -> bool:
        """False for any other call, whose converter answers for its types."""
        return str(self.key).startswith("aten::")

    @functools.cached_property
    def operands(self) -> list[Symbol]:
        return list(find(Symbol, (self.args, self.kwargs)))


@dataclass
class Trace:
    inputs: list[Symbol] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Symbol | Constant] = field(default_factory=list)
    input_names: list[str | None] = field(default_factory=list)
    output_names: list[str | None] = field(default_factory=list)
    """Names that keywords, keys and fields suggest. They may repeat, and None means no key."""
    blockers: list[Blocker] = field(default_factory=list)
    kept_branches: list[Origin] = field(default_factory=list)
    along_batch: list[Origin] = field(default_factory=list)
    """The calls that name axis 0."""
    batch_branches: list[Origin] = field(default_factory=list)
    """Where Python would decide otherwise at another batch size. Few passes watch for that."""
    warnings: list[str] = field(default_factory=list)

    def live_nodes(self) -> list[Node]:
        """List the nodes that the outputs depend on, in the order that they ran."""
        needed = set(find(Symbol, self.outputs))
        live = []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.results):
                needed.update(node.operands)
                live.append(node)
        return live[::-1]


def find(cls: type[T], nested: Any) -> Iterator[T]:
    """Iterate over every instance of ``cls`` in nested lists, tuples and dicts."""
    found: list[T] = []
    is_plain = isinstance(cls, tuple) or cls in _PLAIN
    _collect(cls, (nested,), found, frozenset() if is_plain else _PLAIN)
    return iter(found)


def _collect(cls: type[T], items: Iterable[Any], found: list[T], skip: Container[type]) -> None:
    for item in items:
        if type(item) in skip:
            continue
        if type(item) is tuple or type(item) is list:
            _collect(cls, item, found, skip)
        elif isinstance(item, cls):
            found.append(item)
        elif isinstance(item, (list, tuple, dict)):
            _collect(cls, item.values() if isinstance(item, dict) else item, found, skip)


def substitute(cls: Any, function: Any, nested: Any) -> Any:
    """Copy nested lists, tuples and dicts with ``function`` applied to each ``cls``."""
    container = type(nested)
    if container is tuple or container is list:
        return container([x if type(x) in _PLAIN else substitute(cls, function, x) for x in nested])
    if container is dict:
        return {key: substitute(cls, function, item) for key, item in nested.items()}
    return function(nested) if isinstance(nested, cls) else nested
