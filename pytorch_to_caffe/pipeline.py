"""The stages of an export, in order."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from caffe_proto import MAX_FILE_BYTES

from . import emit, passes
from .capture import Program, Trace
from .errors import Blocker, ExportError
from .extend import rules_with
from .graph import Blob, Graph
from .interpreter import collection_paused
from .lower.builder import Builder
from .lower.driver import lower
from .lower.preprocess import Preprocess
from .lower.registry import Converter
from .lower.value import Value
from .origin import THE_MODEL
from .result import Export
from .targets import Substitution, Target, check, find_target, with_substitutions

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of ``export`` and ``trans_net``."""

    target: str = "caffe"
    input_names: Sequence[str] | None = None
    output_names: Sequence[str] | None = None
    optimize: bool = True
    stop_at: Sequence[str] = ()
    keep_branches: bool = False
    converters: Mapping[Any, Converter] = field(default_factory=dict)
    preprocess: Preprocess | None = None
    substitute: Sequence[str] = ()


def export(
    model: nn.Module,
    args: Any,
    kwargs: dict[str, Any] | None = None,
    *,
    name: str | None = None,
    target: str = "caffe",
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    optimize: bool = True,
    stop_at: Sequence[str] = (),
    keep_branches: bool = False,
    converters: Mapping[Any, Converter] | None = None,
    preprocess: Preprocess | None = None,
    substitute: Sequence[str] = (),
) -> Export:
    """Run ``model(*args, **kwargs)`` once, and return it as a Caffe net.

    Args:
        args: A tensor or a tuple. Every tensor nested in it or in ``kwargs`` becomes an input.
        name: The net's name. By default the model's class name.
        target: ``"caffe"``, ``"opencv"``, ``"dpu"`` or ``"nnie"``.
        input_names, output_names: A name for each input or output blob.
        optimize: Fold and merge layers where that keeps the values.
        stop_at: Paths of modules whose results become the outputs, in place of the model's.
        keep_branches: Freeze what Python decided from the example's values, instead of refusing.
        converters: Converters for this export alone. See ``converter``.
        preprocess: Scaling and channel order, put in front of the first input.
        substitute: Names of replacements that change values, such as ``"relu6_as_relu"``.

    Raises:
        ExportError: With every reason why the net would not compute what the model does.
    """
    options = Options(
        target=target,
        input_names=input_names,
        output_names=output_names,
        optimize=optimize,
        stop_at=stop_at,
        keep_branches=keep_branches,
        converters=converters or {},
        preprocess=preprocess,
        substitute=substitute,
    )
    return run(model, args, kwargs, name, options)


@collection_paused()
def run(
    model: nn.Module,
    args: Any,
    kwargs: dict[str, Any] | None,
    name: str | None,
    options: Options,
    classic: bool = False,
) -> Export:
    target, rules = find_target(options.target, options.optimize), rules_with(options.converters)
    substitutions: list[Substitution] = []
    spellings = with_substitutions(target.spellings, _listed(options.substitute), substitutions)
    program = Program(model, args, kwargs, rules, _listed(options.stop_at), options.keep_branches)
    name = type(program.model).__name__ if name is None else name
    if not isinstance(name, str):
        raise ExportError(f"The net's name must be a string, not {type(name).__name__}.")

    with program.captured() as trace, Builder(target.layer_types, spellings).active() as builder:
        inputs = [Blob(symbol.shape, symbol.index) for symbol in trace.inputs]
        values = _input_values(inputs, program, options.preprocess)
        outputs, blockers = lower(trace, values, rules, builder)
        graph = Graph(inputs, builder.layers, outputs)
        blockers += _rewrite(graph, target, options.optimize)
        fixed_by = builder.batch_fixed_by or passes.what_fixes_batch(graph)
        passes.spell_reshapes(graph, any_batch=not fixed_by or target.always_copies_batch)
        noticed = {blocker.origin for blocker in trace.blockers}
        later = [b for b in [*blockers, *check(graph, target)] if b.origin not in noticed]
        if blockers := trace.blockers + later:
            raise ExportError.listing(blockers)

    style = functools.partial(emit.classic_names, net_name=name) if classic else emit.module_names
    given = (None if n is None else _listed(n) for n in (options.input_names, options.output_names))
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


def _input_values(
    inputs: list[Blob], program: Program, preprocess: Preprocess | None
) -> list[Value]:
    values = [
        Value(blob.shape, tensor.dtype, blob, infinite=bool(tensor.isinf().any()))
        for blob, tensor in zip(inputs, program.example.tensors, strict=True)
    ]
    if preprocess is not None:
        if not isinstance(preprocess, Preprocess) or not values[0].is_float:
            raise ExportError("preprocess takes a pytorch_to_caffe.Preprocess, for a float input.")
        values[0], inputs[0].symbol = preprocess.lower(values[0]), None
    return values


def _rewrite(graph: Graph, target: Target, optimize: bool) -> list[Blocker]:
    passes.drop_dead_layers(graph)
    if target.shares_weights:
        passes.share_weights(graph)
    blockers = list(_too_large(graph))
    if blockers:
        optimize = False
    else:
        passes.copy_weights(graph)
    for rewrite in passes.BEFORE_SPELLING if optimize else ():
        rewrite(graph)
    blockers += passes.spell_out(graph)
    for rewrite in passes.OPTIMIZATIONS if optimize else ():
        rewrite(graph)
    for rewrite in (*target.passes, passes.drop_dead_layers):
        rewrite(graph)
    passes.isolate_outputs(graph)
    if optimize:
        passes.run_in_place(graph)
    passes.silence_unread_blobs(graph)
    return blockers


def _too_large(graph: Graph) -> Iterator[Blocker]:
    if (size := graph.weight_bytes()) > MAX_FILE_BYTES:
        reason = (
            f"its weights take {size:,} bytes, and Caffe reads at most {MAX_FILE_BYTES:,} (2 GiB)"
        )
        yield Blocker(THE_MODEL, reason, "export it in parts, each ended with stop_at=[...]")


def _warnings(trace: Trace, substitutions: Sequence[Substitution]) -> Iterator[str]:
    yield from trace.warnings
    for place in dict.fromkeys(f"{origin} ({origin.location})" for origin in trace.kept_branches):
        yield f"{place} is frozen at the example's value. Other inputs may come out wrong."
    for name in dict.fromkeys(substitution.name for substitution in substitutions):
        yield f"The substitution {name} was made, so the net's values differ from the model's."


def _listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
