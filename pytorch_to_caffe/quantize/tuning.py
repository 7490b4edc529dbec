"""Tunes a plan's nets, and keeps the result only if held-out samples show that it is better."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..ambient import plain_floats
from ..data.samples import Samples
from ..diagnostics.progress import tracked
from ..ir import Change, NetStep, Node, Plan, Tuning, snapshot_weights
from .calibration import calibrated, prepared, require_known_layers
from .feeding import HELD_OUT, MOST_ROWS, batches_for, inputs_for, real_rows
from .layerwise import Fitter
from .measures import decibels, output_noise
from .precision import propose
from .rescaling import unpin
from .rounded import RoundedNet
from .scheme import Scheme
from .transfers import Units, in_units

_MOST_CHECKED, _FOR_FORMS = 50, 24  # rows
_FEW_BATCHES, _CLEAR_GAIN_DB = 10, 6.0


@plain_floats()
def tune(plan: Plan, scheme: Scheme) -> Plan:
    """Give the plan with weights that lose less in INT8, fitted on its calibration data."""
    samples, exact = plan.calibration, plan.exact
    assert samples
    require_known_layers(plan)
    for net in plan.nets:
        snapshot_weights(net.graph)
    tuned = prepared(plan, scheme)
    fit, held_out = samples.split(HELD_OUT)
    unpin(tuned, scheme, list(inputs_for(plan, _at_most(fit, _FOR_FORMS), None, MOST_ROWS)))
    fitter = Fitter(tuned, scheme, exact)
    example_rows = (plan.shapes[plan.inputs[0]] or (1,))[0]
    fit = _at_most(fit, fitter.most_batches * example_rows)
    held_out = _at_most(held_out, _MOST_CHECKED)
    batches = list(inputs_for(plan, fit, "Reading samples", MOST_ROWS))
    tuned, grids, _, _, units = fitter.fit(batches)
    if scheme.is_ours:  # the weights are fitted to these grids, so they stay
        tuned = replace(tuned, grids=replace(grids, calibrated_on=fit.rows, holds_out=True))

    checks = list(batches_for(plan, held_out, None, MOST_ROWS))
    reference = exact or plan.joined()
    wanted = [reference.run(*batch.inputs) for batch in checks]

    def judged(candidate: Plan, stride: int) -> tuple[float, RoundedNet]:
        grids = candidate.grids or calibrated(
            candidate, scheme, tracked(batches[::stride], "Checking")
        )
        net = RoundedNet(replace(candidate, grids=grids), scheme)
        pairs = (
            (
                [real_rows(x, batch) for x in net.run(*batch.inputs)],
                [real_rows(y, batch) for y in ys],
            )
            for batch, ys in zip(checks, wanted, strict=True)
        )
        return decibels(output_noise(pairs)), net

    plain = plan.clone()
    originals = dict(zip(_layers(plain), _layers(plan), strict=True))
    for net in plain.nets:
        scheme.prepare(net.graph)
    # Calibrating takes long, and a few batches are enough to show a clear gain.
    for stride in dict.fromkeys([-(-len(batches) // _FEW_BATCHES), 1]):
        (untuned_db, before), (tuned_db, after) = judged(plain, stride), judged(tuned, stride)
        if tuned_db > untuned_db + _CLEAR_GAIN_DB:
            break
    applied = tuned_db > untuned_db
    proposed = propose(after if applied else before, [b.inputs for b in checks], wanted)
    proposed = proposed if applied else [originals[node] for node in proposed]
    tuning = Tuning(applied, untuned_db, tuned_db, fit.rows, held_out.rows, scheme.caveat, proposed)
    if applied:
        whole, untuned = plan.joined(), {net.name: net for net in plan.nets}
        plan = tuned.with_nets(lambda net: _with_history(net, untuned[net.name], units))
        changes = [*plan.changes, Change("tune_int8", whole)]
        plan = replace(plan, exact=exact or whole, changes=changes)
    return replace(plan, tuning=tuning, warnings=[*plan.warnings, *tuning.warnings])


def _with_history(net: NetStep, before: NetStep, units: Mapping[str, Units]) -> NetStep:
    """Give a tuned net its earlier graphs, in the units that it now takes and gives."""
    source = before.source and in_units(before.source, before, units)
    return replace(net, source=source, untuned=in_units(before.graph, before, units))


def _layers(plan: Plan) -> list[Node]:
    return [node for net in plan.nets for node in net.graph.nodes]


def _at_most(samples: Samples, rows: int) -> Samples:
    """Thin the samples out evenly. They stay whole while that leaves a few of them."""
    if samples.rows <= rows:
        return samples
    count = len(samples) * rows // samples.rows
    thinned = samples.spread(count)
    return thinned if count >= 4 and thinned.rows <= rows else samples.singles().spread(rows)
