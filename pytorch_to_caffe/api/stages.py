"""From a model to a checked layer graph: capture, lower, rewrite and check, in order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from caffe_proto import MAX_FILE_BYTES

from .. import optimize as passes
from ..capture import Program, Trace
from ..convert.builder import Builder
from ..convert.driver import lower
from ..convert.preprocess import apply_preprocess
from ..convert.registry import Rules
from ..convert.value import Value
from ..data.preprocess import Preprocess
from ..diagnostics import THE_MODEL, Blocker, Code, ExportError, Origin, StopAt
from ..ir.graph import Blob, Graph
from ..options import Options, as_list
from ..targets import Substitution, Target, check, with_substitutions

_IN_PARTS = ("export it in parts", StopAt())


class Built(NamedTuple):
    trace: Trace
    graph: Graph
    batch_fixed_by: Origin | None
    substitutions: list[Substitution]


def build(program: Program, rules: Rules, target: Target, options: Options) -> Built:
    """Raises ``ExportError`` with the blockers of all stages."""
    if program.bytes_to_convert > MAX_FILE_BYTES:
        # Only a pass tells which weights are used. One on zeros does so without that memory.
        try:
            _build(program, rules, target, options, hollow=True)
        except Exception as error:  # for anything but the size, the zeros may be to blame
            if any(
                blocker.code is Code.FILE_TOO_LARGE for blocker in getattr(error, "blockers", ())
            ):
                raise
    return _build(program, rules, target, options, hollow=False)


def _build(program: Program, rules: Rules, target: Target, options: Options, hollow: bool) -> Built:
    substitutions: list[Substitution] = []
    spellings = with_substitutions(target.spellings, as_list(options.substitute), substitutions)
    builder = Builder(target.layer_types, spellings)
    with program.captured(hollow=hollow) as trace, builder.active():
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
    return Built(trace, graph, fixed_by, substitutions)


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
        values[0], inputs[0].symbol = apply_preprocess(preprocess, values[0]), None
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
        yield Blocker(THE_MODEL, reason, _IN_PARTS, Code.FILE_TOO_LARGE)
