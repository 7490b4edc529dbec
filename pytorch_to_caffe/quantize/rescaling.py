"""Brings a plan's blobs into the units that suit INT8 best. In float, its outputs stay the same."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch

from ..ir import Blob, Grids, Plan, ops
from .calibration import calibrated, spanning
from .centring import shiftable
from .equalize import equalize, paying
from .gates import widen_gates
from .rounded import Inputs
from .scheme import Scheme
from .statistics import Channels, measure_channels
from .transfers import Nets, Units, undone_by_host


class Rescaled(NamedTuple):
    plan: Plan
    grids: Grids
    channels: dict[Blob, Channels]
    """In the new units."""
    of_blob: dict[Blob, Units]
    of_value: dict[str, Units]


def unpin(plan: Plan, scheme: Scheme, batches: Sequence[Inputs]) -> None:
    """Change the layers of a prepared plan that keep channels from scales which would pay."""
    offers = [offer for net in plan.nets for offer in scheme.unpinnings(net.graph)]
    gated = [
        net for net in plan.nets if any(isinstance(n.op, ops.ScaleBy) for n in net.graph.nodes)
    ]
    if not offers and not gated:
        return
    channels = measure_channels(plan, _rows(batches) if plan.resizes else batches)
    chosen = list(paying(Nets(plan, channels), _rounded(plan, scheme), channels, offers))
    for net in gated if scheme.is_ours else ():
        widen_gates(net.graph, channels)
    for offer in chosen:
        offer.apply()


def rescaled(plan: Plan, scheme: Scheme, batches: Sequence[Inputs]) -> Rescaled:
    """Centre and equalise a prepared plan's nets in place, and choose the grids of their blobs."""
    channels = measure_channels(plan, _rows(batches) if plan.resizes else batches)
    nets, units = Nets(plan, channels), dict[Blob, Units]()

    def note(blob: Blob, centre: torch.Tensor, factor: torch.Tensor) -> None:
        """Record that a blob now holds ``(what it held - centre) * factor``."""
        old = units.get(blob) or Units(blob.shape, 0 * centre, torch.ones_like(factor))
        units[blob] = Units(blob.shape, old.centre + centre / old.factor, old.factor * factor)
        channels[blob] = channels[blob].moved(centre, factor)
        blob.symbol = None  # it no longer holds a tensor of the model

    # A vendor's tool would not keep the room that a centred channel needs on both sides.
    centred = list(shiftable(nets)) if scheme.is_ours else []
    for value in centred:
        value.lower(centre := channels[value.blobs[0]].needed.mean(0))
        for blob in value.blobs:
            note(blob, centre, torch.ones_like(centre))
    for blob, factor in equalize(nets, _rounded(plan, scheme), channels, scheme).items():
        note(blob, torch.zeros(len(factor), dtype=torch.float64), factor.double())
    if scheme.is_ours:
        grids = spanning(plan, scheme, {b: _ends(each.together) for b, each in channels.items()})
        grids.ranges.update((blob, _ends(each.seen)) for blob, each in channels.items())
    for value in centred:  # a zero, of which there may be many, stays a number of the grid
        limits = [grids.blobs[blob].limit for blob in value.blobs if blob in grids.blobs]
        unit, step = units[value.blobs[0]], max(limits) / 127
        zero = unit.centre * unit.factor
        value.lower(rest := (zero / step).round() * step - zero)
        for blob in value.blobs:
            note(blob, rest, torch.ones_like(rest))
    of_value = {name: units[blob] for name, (blob, *_) in nets.ports.items() if blob in units}
    plan = undone_by_host(plan, of_value) if of_value else plan
    if not scheme.is_ours:
        grids = calibrated(plan, scheme, batches, in_float=True)
    return Rescaled(plan, grids, channels, units, of_value)


def _rounded(plan: Plan, scheme: Scheme) -> set[Blob]:
    return {blob for net in plan.nets for blob in scheme.observers(net.graph)}


def _ends(pair: torch.Tensor) -> tuple[float, float]:
    return float(pair.min()), float(pair.max())


def _rows(batches: Sequence[Inputs]) -> list[Inputs]:
    return [row for inputs in batches for row in zip(*(x.split(1) for x in inputs), strict=True)]
