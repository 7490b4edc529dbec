"""What a pass is, and how passes are run."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable

from .check import InvalidGraphError
from .graph import Graph

Pass = Callable[[Graph], None]
"""Rewrites a graph in place, and keeps its values."""


def bound(function: Callable[..., None], *settings: object) -> Pass:
    """Make a pass of a function that takes settings before the graph. It keeps its name."""
    return functools.wraps(function)(functools.partial(function, *settings))


def run_passes(graph: Graph, passes: Iterable[Pass]) -> None:
    """Run passes in order. With ``PYTORCH_TO_CAFFE_CHECK`` set, check the graph after each."""
    for rewrite in passes:
        rewrite(graph)
        if os.environ.get("PYTORCH_TO_CAFFE_CHECK"):
            try:
                graph.check()
            except InvalidGraphError as error:
                name = getattr(rewrite, "__name__", rewrite)
                raise InvalidGraphError(f"After the pass {name}: {error}") from None


def drop_dead_nodes(graph: Graph) -> None:
    """Remove the nodes that no output depends on."""
    graph.nodes, _ = graph.needed_for(graph.outputs, set(graph.inputs))
