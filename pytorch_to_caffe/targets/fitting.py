"""Fits a graph to a target: the passes that run, in their order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from caffe_proto import MAX_FILE_BYTES

from ..backend import emit
from ..diagnostics import THE_MODEL, Blocker, Code, StopAt
from ..ir import Graph, Node, Pass, Substitution, drop_dead_nodes, ops, run_passes, what_fixes_batch
from ..ir.passes import bound
from ..passes import legalize
from ..passes.legalize import Lowering, Rule, has_layer, lowered, lowering, rewrite
from ..passes.legalize.stock import stock_rules
from ..passes.optimize import affine, cleanup, layout
from .check import check
from .chips.channels import route_channels
from .chips.chip import lower_composites
from .chips.clamps import clamp_without_shifting
from .chips.feature_maps import to_feature_maps
from .target import Target

_FOLDS = (affine.merge_affines, affine.fold_affines, layout.fold_channel_picks)


class Fit(NamedTuple):
    """What became of fitting a graph to a target."""

    blockers: list[Blocker]
    substitutions: list[Substitution]


def passes_for(target: Target, optimize: bool) -> list[Pass]:
    """List the passes that fit a graph to a target."""

    def optional(*passes: Pass) -> Sequence[Pass]:
        return passes if optimize else ()

    on_feature_maps = [
        # Norms, cells and folds need the model's own axes, so they come before the layout.
        lower_composites,
        clamp_without_shifting,  # while no fold has hidden a small factor in weights
        *optional(affine.merge_affines, affine.fold_affines),
        bound(to_feature_maps, target),
        # Lowering would turn each pick of channels into a convolution, so routing comes first.
        *optional(*target.early_passes(), route_channels),
    ]
    return [
        *(on_feature_maps if target.needs_feature_maps else ()),
        legalize.lower_computation,
        drop_dead_nodes,  # a dead reader would keep its neighbours from merging
        # Transposes and padding often cancel or fold, but only while each is still one node.
        *optional(cleanup.drop_identities, layout.merge_reshapes),
        *optional(layout.merge_transposes, layout.fold_padding),
        legalize.lower_data_movement,
        bound(check_size, target),  # before the folds, which would copy the weights
        # Reshapes go first, because they stand between the layers that fold.
        *optional(layout.merge_reshapes, layout.drop_flattening, *_FOLDS),
        *optional(cleanup.drop_identities),  # merged scales may have cancelled
        # A fold may give a form that the target lacks, and so may the target's own passes.
        # Those come last, because a later fold would undo their ways around faults.
        bound(lower_again, target),
        *target.passes(optimize),
        bound(lower_again, target),
        drop_dead_nodes,
        legalize.isolate_outputs,  # no later pass may merge its copies away
        bound(choose_reshape_forms, target),  # only now is it known whether the batch is free
    ]


def fit_to_target(
    graph: Graph, target: Target, optimize: bool = True, substitutions: Sequence[Rule] = ()
) -> Fit:
    """Legalize and optimize a graph in place, and check it against the target's limits."""
    rules = [*target.all_rules(optimize), *stock_rules(target.layer_types)]
    with Lowering(target.layer_types, target.arithmetic, rules, substitutions).active() as found:
        for step in passes_for(target, optimize):
            is_too_large = any(blocker.code is Code.FILE_TOO_LARGE for blocker in found.blockers)
            run_passes(graph, [] if is_too_large and step in _FOLDS else [step])
    return Fit([*found.blockers, *check(graph, target)], found.substitutions)


def check_size(target: Target, graph: Graph) -> None:
    """Refuse a graph whose weights do not fit in one file."""
    if (size := emit.stored_bytes(graph, target.shares_weights)) > MAX_FILE_BYTES:
        why = f"its weights take {size:,} bytes, and Caffe reads at most {MAX_FILE_BYTES:,} (2 GiB)"
        remedies = "export it in parts", StopAt()
        lowering().blockers.append(Blocker(THE_MODEL, why, remedies, Code.FILE_TOO_LARGE))


def lower_again(target: Target, graph: Graph) -> None:
    """Apply the rules to the nodes that passes have turned into a lacking layer or form."""

    def is_lacking(node: Node) -> bool:
        if node.op.layer is None or isinstance(node.op, ops.Opaque):
            return False
        return not has_layer(type(node.op)) or bool(target.lacking_forms(node))

    rewrite(graph, filter(is_lacking, graph.nodes), lowered)


def choose_reshape_forms(target: Target, graph: Graph) -> None:
    """Turn each Reshape into a Flatten if it is one, and say whether it follows the batch size."""
    graph.batch_fixed_by = graph.batch_fixed_by or what_fixes_batch(graph)
    any_batch = graph.batch_fixed_by is None or target.always_copies_batch
    for node in graph.nodes:
        if isinstance(op := node.op, ops.Reshape):
            before, after = node.inputs[0].shape, op.shape
            flattens = before[:1] == after[:1] and len(before) >= len(after) == 2
            as_flatten = flattens and has_layer(ops.Flatten)
            node.op = ops.Flatten() if as_flatten else replace(op, any_batch=any_batch)
