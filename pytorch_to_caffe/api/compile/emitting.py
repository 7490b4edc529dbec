"""Turns a legal graph into a net that is ready to be saved."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from ...backend import emit
from ...diagnostics import as_list
from ...ir import NetStep, snapshot_weights
from ...targets import Target
from ..options import Options


def emitted(
    step: NetStep,
    target: Target,
    options: Options,
    classic: bool = False,
    keys: Sequence[str | None] = (),
) -> NetStep:
    """Give a net its own weights and its names, and make the messages of its files."""
    graph, name = step.graph, step.name
    snapshot_weights(graph)
    in_place = target.runs_in_place if options.optimize else None
    layers = emit.file_layers(graph, target.shares_weights, in_place)
    style = functools.partial(emit.classic_names, net_name=name) if classic else emit.module_names
    given = (None if n is None else as_list(n) for n in (options.input_names, options.output_names))
    emit.assign_names(graph, layers, style, target.naming, *given, keys=keys)
    schema = emit.schema_for(graph, target.schema)
    net = emit.to_net(name, graph.inputs, layers, schema, classic and target.takes_input_dim)
    return replace(step, layers=layers, net=net)
