"""The sizes on which a declaration may set a limit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from ...ir import Node, Shape, ops


def _shapes(node: Node) -> list[Shape]:
    return [blob.shape for blob in (*node.inputs, *node.outputs)]


def _axis(axis: int) -> Callable[[Node], Iterable[int]]:
    return lambda node: (shape[axis] for shape in _shapes(node) if len(shape) > axis)


def _window(name: str) -> Callable[[Node], Iterable[int]]:
    def sizes(node: Node) -> Iterable[int]:
        op = node.op
        if isinstance(op, ops.Pooling) and op.is_global(node.inputs[0].shape):
            return ()
        found = getattr(getattr(op, "window", op), name, None) or getattr(op, name, ())
        return [found] if isinstance(found, int) else found

    return sizes


MEASURES: dict[str, Callable[[Node], Iterable[int]]] = {
    "rank": lambda node: map(len, _shapes(node)),
    "channels": _axis(1),
    "height": _axis(2),
    "width": _axis(3),
    "bottoms": lambda node: [len(node.inputs)],
    **{name: _window(name) for name in ("kernel", "stride", "pad", "dilation", "groups")},
}


def broken_limits(node: Node, limits: Mapping[str, int]) -> Iterator[str]:
    """Say which limits a node breaks. One for its own type, such as ``Pooling.kernel``, wins."""
    for name, measure in MEASURES.items():
        limit = limits.get(f"{node.op.type}.{name}", limits.get(name))
        if limit is not None and (found := max(measure(node), default=0)) > limit:
            yield f"its limit on the {name} of {node.op.type} is {limit}, and this needs {found}"
