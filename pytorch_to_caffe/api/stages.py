"""The stages after convert, in order. Each works on any graph, inside an export or outside."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ..backend import emit
from ..diagnostics import as_list
from ..ir import Graph, snapshot_weights
from ..targets import Target
from .options import Options


def emit_graph(
    graph: Graph,
    target: Target,
    name: str,
    options: Options,
    classic: bool = False,
    keys: Sequence[str | None] = (),
) -> emit.Emitted:
    """Give a legal graph its own weights and its names, and make the messages of its files."""
    snapshot_weights(graph)
    in_place = target.runs_in_place if options.optimize else None
    layers = emit.file_layers(graph, target.shares_weights, in_place)
    style = functools.partial(emit.classic_names, net_name=name) if classic else emit.module_names
    given = (None if n is None else as_list(n) for n in (options.input_names, options.output_names))
    emit.assign_names(graph, layers, style, target.naming, *given, keys=keys)
    schema = emit.schema_for(graph, target.schema)
    net = emit.to_net(name, graph.inputs, layers, schema, classic and target.takes_input_dim)
    return emit.Emitted(graph, layers, net, schema)
