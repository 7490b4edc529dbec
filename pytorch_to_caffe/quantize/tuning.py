"""Tunes a plan's nets, and keeps the result only if held-out samples show that it is better."""

from __future__ import annotations

from dataclasses import replace

from ..ambient import plain_floats
from ..data.samples import Samples
from ..ir import Change, Plan, Tuning, snapshot_weights
from .feeding import HELD_OUT, MOST_ROWS, batches_for, inputs_for, real_rows
from .layerwise import Fitter
from .measures import decibels, output_noise
from .precision import propose
from .rounded import RoundedNet, require_known_layers
from .scheme import Scheme

_MOST_CHECKED = 50  # rows
_FEW_BATCHES, _CLEAR_GAIN_DB = 10, 6.0


@plain_floats()
def tune(plan: Plan, scheme: Scheme) -> Plan:
    """Give the plan with weights that lose less in INT8, fitted on its calibration data."""
    samples, exact = plan.calibration, plan.exact
    assert samples
    require_known_layers(plan)
    for net in plan.nets:
        snapshot_weights(net.graph)
    tuned = plan.clone()
    for net in tuned.nets:
        scheme.prepare(net.graph)
    fitter = Fitter(tuned, scheme, exact)
    fit, held_out = samples.split(HELD_OUT)
    example_rows = (plan.shapes[plan.inputs[0]] or (1,))[0]
    fit = _at_most(fit, fitter.most_batches * example_rows)
    held_out = _at_most(held_out, _MOST_CHECKED)
    batches = list(inputs_for(plan, fit, "Reading samples", MOST_ROWS))
    fitter.fit(batches)

    checks = list(batches_for(plan, held_out, None, MOST_ROWS))
    reference = exact or plan.joined()
    wanted = [reference.run(*batch.inputs) for batch in checks]

    def judged(candidate: Plan, stride: int) -> tuple[float, RoundedNet]:
        net = RoundedNet(candidate, scheme).calibrate(batches[::stride], "Checking")
        pairs = (
            (
                [real_rows(x, batch) for x in net.run(*batch.inputs)],
                [real_rows(y, batch) for y in ys],
            )
            for batch, ys in zip(checks, wanted, strict=True)
        )
        return decibels(output_noise(pairs)), net

    # Calibrating takes long, and a few batches are enough to show a clear gain.
    for stride in dict.fromkeys([-(-len(batches) // _FEW_BATCHES), 1]):
        (untuned_db, plain), (tuned_db, rounded) = judged(plan, stride), judged(tuned, stride)
        if tuned_db > untuned_db + _CLEAR_GAIN_DB:
            break
    applied = tuned_db > untuned_db
    kept = rounded if applied else plain
    proposed = [kept.originals[node] for node in propose(kept, [b.inputs for b in checks], wanted)]
    tuning = Tuning(applied, untuned_db, tuned_db, fit.rows, held_out.rows, scheme.caveat, proposed)
    if applied:
        before, untuned = plan.joined(), {net.name: net.graph for net in plan.nets}
        plan = tuned.with_nets(lambda net: replace(net, untuned=untuned[net.name]))
        changes = [*plan.changes, Change("tune_int8", before)]
        plan = replace(plan, exact=exact or before, changes=changes)
    return replace(plan, tuning=tuning, warnings=[*plan.warnings, *tuning.warnings])


def _at_most(samples: Samples, rows: int) -> Samples:
    """Thin the samples out evenly. They stay whole while that leaves a few of them."""
    if samples.rows <= rows:
        return samples
    count = len(samples) * rows // samples.rows
    thinned = samples.spread(count)
    return thinned if count >= 4 and thinned.rows <= rows else samples.singles().spread(rows)
