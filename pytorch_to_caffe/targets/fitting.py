"""Fit a graph to a target: the passes that run, in their order."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from caffe_proto import MAX_FILE_BYTES

from ..backend import emit
from ..diagnostics import THE_MODEL, Blocker, Code, StopAt
from ..ir import Graph, Pass, Substitution, drop_dead_nodes, ops, run_passes, what_fixes_batch
from ..passes.legalize import Rule, choose_reshape_forms, isolate_outputs, legalize
from ..passes.optimize import LAYOUT_PASSES, PASSES
from .check import check
from .target import Target


class Fit(NamedTuple):
    """What became of fitting a graph to a target."""

    blockers: list[Blocker]
    substitutions: list[Substitution]


def fit_to_target(
    graph: Graph, target: Target, optimize: bool = True, substitutions: Sequence[Rule] = ()
) -> Fit:
    """Legalize and optimize a graph in place, and check it against the target's limits."""
    unfit = target.prepare(graph, optimize)
    lowering = target.lowering(optimize, substitutions)
    blockers, made = legalize(graph, lowering, LAYOUT_PASSES if optimize else ())
    too_large = list(_too_large(graph, target))
    passes: list[Pass] = [
        *(PASSES if optimize and not too_large else ()),
        *target.passes(optimize),
        drop_dead_nodes,
        functools.partial(isolate_outputs, lowering=lowering),
    ]
    run_passes(graph, passes)
    graph.batch_fixed_by = graph.batch_fixed_by or what_fixes_batch(graph)
    any_batch = graph.batch_fixed_by is None or target.always_copies_batch
    has_flatten = ops.Flatten.layer in target.layer_types
    run_passes(graph, [lambda graph: choose_reshape_forms(graph, any_batch, has_flatten)])
    return Fit([*unfit, *blockers, *too_large, *check(graph, target)], made)


def _too_large(graph: Graph, target: Target) -> Iterator[Blocker]:
    if (size := emit.stored_bytes(graph, target.shares_weights)) > MAX_FILE_BYTES:
        reason = (
            f"its weights take {size:,} bytes, and Caffe reads at most {MAX_FILE_BYTES:,} (2 GiB)"
        )
        yield Blocker(THE_MODEL, reason, ["export it in parts", StopAt()], Code.FILE_TOO_LARGE)
