"""Opens nested inputs and outputs, and names their leaves after the keys that lead to them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from itertools import dropwhile
from typing import Any

from ...torch_private import tree_children

Key = str | int


def named_leaves(nested: Any) -> list[tuple[str | None, Any]]:
    """List the leaves in order. ``{"boxes": [a, b]}`` gives ``boxes_0`` and ``boxes_1``.

    A leaf that only positions lead to has no name.
    """
    return [(_name(path), leaf) for path, leaf in _leaves(nested, ())]


def _name(path: tuple[Key, ...]) -> str | None:
    return "_".join(map(str, dropwhile(lambda key: isinstance(key, int), path))) or None


def _leaves(nested: Any, path: tuple[Key, ...]) -> Iterator[tuple[tuple[Key, ...], Any]]:
    children = tree_children(nested)
    keys: list[Key] = []
    if children is not None:
        keys += map(str, nested if isinstance(nested, Mapping) else getattr(nested, "_fields", ()))
    elif is_dataclass(nested) and not isinstance(nested, type):  # a leaf to PyTorch
        keys += [part.name for part in fields(nested)]
        children = [getattr(nested, str(key)) for key in keys]
    else:
        yield path, nested
        return
    for position, child in enumerate(children):
        key = keys[position] if len(keys) == len(children) else position
        yield from _leaves(child, (*path, key))
