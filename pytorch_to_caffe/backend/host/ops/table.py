"""The table that says how each op type is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ....diagnostics import Blocker, Code, ExportError, StopAt
from ....ir import Graph, Op
from ..text import Identifiers
from ..writer import T, Writer

F = TypeVar("F", bound=Callable[..., Any])

WRITERS: dict[type[Op], Callable[..., Any]] = {}
"""Each function takes a writer, an op and its inputs, and gives its output or a list of them."""


def writes(*op_types: type[Op]) -> Callable[[F], F]:
    """Add a function to the table. It serves the subclasses too that compute the same."""

    def add(function: F) -> F:
        WRITERS.update(dict.fromkeys(op_types, function))
        return function

    return add


def writer_of(op: Op) -> Callable[..., Any] | None:
    kinds = (kind for kind in type(op).__mro__ if kind in WRITERS)
    return next((WRITERS[kind] for kind in kinds if kind.run is type(op).run), None)


def check_op_types(graphs: Sequence[Graph]) -> None:
    """Raise one error that lists every node which the host cannot compute."""
    unknown = [node for graph in graphs for node in graph.nodes if not writer_of(node.op)]
    blockers = [
        Blocker(n.origin, f"the host has no code for {n.op.type}", [StopAt()], Code.TARGET_LIMIT)
        for n in unknown
    ]
    if blockers:
        raise ExportError.listing(blockers)


def write_graph(
    writer: Writer[T], graph: Graph, inputs: Sequence[T], identifiers: Identifiers
) -> list[T]:
    """Write the nodes that the outputs depend on, and give the outputs."""
    graph = graph.extract(graph.inputs, graph.outputs)
    arrays, readers = dict(zip(graph.inputs, inputs, strict=True)), graph.readers()
    for node in graph.nodes:
        writer.start(node, identifiers.new(node.name or node.op.type))
        write = writer_of(node.op)
        assert write
        result = write(writer, node.op, *(arrays[blob] for blob in node.inputs))
        results = result if isinstance(result, list) else [result]
        for blob, x in zip(node.outputs, results, strict=True):
            assert x.shape == blob.shape, f"the host's code for {node.op} gives {x.shape}"
            arrays[blob] = writer.finish(x, len(readers[blob]) + graph.outputs.count(blob) > 1)
    return [arrays[blob] for blob in graph.outputs]
