"""An export from end to end."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from torch import nn

from caffe_proto import MAX_FILE_BYTES

from ..ambient import collection_paused
from ..diagnostics import Blocker, Code, as_list
from ..frontend.capture import Trace
from ..ir import Graph
from ..passes.legalize import Rule
from ..targets import Target, fitting
from ..targets.substitutions import all_substitutions
from . import int8, stages
from .advice import with_other_steps
from .frontend import Converted, Frontend
from .options import Options, takes_options
from .result import Export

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
    frontend = Frontend(model, args, kwargs, options)
    target, substituter = frontend.target, frontend.substituter
    int8.check_options(target, options)
    if frontend.program.bytes_to_convert > MAX_FILE_BYTES:
        _refuse_if_too_large(frontend, target)
    with frontend.converted() as converted:
        graph, trace = converted.graph, converted.trace
        shapes = tuple([blob.shape for blob in ends] for ends in (graph.inputs, graph.outputs))
        substituter.apply(graph, converted.substitutions)
        unfitted = converted._replace(graph=graph.clone()) if target.is_chip else converted
        fit = fitting.fit_to_target(graph, target, options.optimize, substituter.allowed.rules)
        _refuse_if_blocked(unfitted, fit.blockers, frontend, options)
        del unfitted  # it holds weights that fitting has replaced
        substituter.finish(fit.substitutions)
        tuning, changes = None, substituter.changes
        if options.tune_int8:
            pipeline = int8.Pipeline.of(graph, None, [*shapes[0], *shapes[1]])
            example = frontend.program.example.tensors
            tuning = int8.tune(pipeline, target, example, options, substituter.exact)
            changes = [*changes, *tuning.changes]
        keys = [*trace.input_names, *trace.output_names] if options.name_by_keys else []
        emitted = stages.emit_graph(graph, target, frontend.name, options, classic, keys)
    target.naming.require_marked_layers([graph])
    result = Export(
        name=frontend.name,
        target=target.name,
        kept_branches=trace.kept_branches,
        substitutions=substituter.substitutions,
        smoothing=substituter.smoothing,
        warnings=[*_warnings(trace), *substituter.warnings, *(tuning.warnings if tuning else ())],
        tuning=tuning,
        _calibration=options.calibration,
        _model_shapes=(shapes[0], shapes[1]),
        _target=target,
        _emitted=emitted,
        _changes=tuple(changes),
        _program=frontend.program,
        _preprocess=options.preprocess,
    )
    logger.info("Exported %s for %s in %d layers", result.name, target.name, len(emitted.layers))
    for warning in result.warnings:
        logger.warning(warning)
    return result


def _refuse_if_blocked(
    converted: Converted, blockers: list[Blocker], frontend: Frontend, options: Options
) -> None:
    def trial(part: Graph, more: Sequence[Rule]) -> list[Blocker]:
        rules = [*more, *frontend.substituter.allowed.rules]
        return fitting.fit_to_target(part, frontend.target, options.optimize, rules).blockers

    if blockers:
        known, used = all_substitutions(frontend.target), as_list(options.substitute)
        blockers = with_other_steps(converted.graph, blockers, known, used, trial)
    converted.refuse_if_blocked(blockers, trial)


def _refuse_if_too_large(frontend: Frontend, target: Target) -> None:
    """Refuse a huge model of another precision before its weights are converted to float32.

    Only a pass tells which weights are used. One on zeros does so without that memory.
    """
    try:
        with frontend.converted(zero_weights=True) as converted:
            fit = fitting.fit_to_target(converted.graph, target, optimize=False)
            converted.refuse_if_blocked(fit.blockers)
    except Exception as error:  # for anything but the size, the zeros may be to blame
        if any(b.code is Code.FILE_TOO_LARGE for b in getattr(error, "blockers", ())):
            raise


def _warnings(trace: Trace) -> Iterator[str]:
    yield from trace.warnings
    for place in dict.fromkeys(f"{origin} ({origin.location})" for origin in trace.kept_branches):
        yield f"{place} is frozen at the example's value. Other inputs may come out wrong."
