"""An export from end to end: the stages build a graph, which is then named and emitted."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from torch import nn

from .. import emit
from ..capture import Program, Trace
from ..capture.interpreter import collection_paused
from ..convert.extend import rules_with
from ..diagnostics import ExportError
from ..options import Options, as_list, takes_options
from ..targets import Substitution, find_target
from .result import Export
from .stages import build

logger = logging.getLogger(__name__)


@takes_options
def export(
    model: nn.Module, args: Any, kwargs: dict[str, Any] | None = None, **options: Any
) -> Export:
    """Run ``model(*args, **kwargs)`` once, and return it as a Caffe net.

    ``args`` is a tensor or a tuple. Every tensor nested in it or in ``kwargs`` becomes an input.

    Raises:
        ExportError: With every reason why the net would not compute what the model does.
    """
    return run(model, args, kwargs, Options(**options))


@collection_paused()
def run(
    model: nn.Module,
    args: Any,
    kwargs: dict[str, Any] | None,
    options: Options,
    classic: bool = False,
) -> Export:
    target, rules = find_target(options.target, options.optimize), rules_with(options.converters)
    program = Program(model, args, kwargs, rules, as_list(options.stop_at), options.keep_branches)
    name = type(program.model).__name__ if options.name is None else options.name
    if not isinstance(name, str):
        raise ExportError(f"The net's name must be a string, not {type(name).__name__}.")

    trace, graph, fixed_by, substitutions = build(program, rules, target, options)
    style = functools.partial(emit.classic_names, net_name=name) if classic else emit.module_names
    given = (None if n is None else as_list(n) for n in (options.input_names, options.output_names))
    emit.assign_names(graph, style, target, *given)
    schema = emit.schema_for(graph, target.schema)
    result = Export(
        name=name,
        target=target.name,
        batch_fixed_by=fixed_by,
        kept_branches=trace.kept_branches,
        substitutions=substitutions,
        warnings=list(_warnings(trace, substitutions)),
        _graph=graph,
        _net=emit.to_net(graph, name, schema, bare_inputs=classic and target.name == "caffe"),
        _schema=schema,
        _program=program,
        _preprocess=options.preprocess,
    )
    logger.info("Exported %s for %s in %d layers", name, target.name, len(graph.layers))
    for warning in result.warnings:
        logger.warning(warning)
    return result


def _warnings(trace: Trace, substitutions: Sequence[Substitution]) -> Iterator[str]:
    yield from trace.warnings
    for place in dict.fromkeys(f"{origin} ({origin.location})" for origin in trace.kept_branches):
        yield f"{place} is frozen at the example's value. Other inputs may come out wrong."
    for name in dict.fromkeys(substitution.name for substitution in substitutions):
        yield f"The substitution {name} was made, so the net's values differ from the model's."
