"""Scales channels so that they share each tensor's one range well. The outputs stay the same.

Scaling a channel up makes its own rounding matter less. It also widens the range of its blob and
of the weights that write it, and makes the weights that read it coarser. Each of these is a term
of a model of the output's noise, and the factors are chosen to make their sum least.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from ..ir import Blob
from .channels import FIXED, Factors, free_factors, lowest_linked
from .linear import Linear
from .scheme import Scheme, Unpinning
from .statistics import Channels
from .transfers import Nets

_POWER = 8  # a smooth stand-in for the largest magnitude is this norm
_ROUNDS = 60
_MOST = 256.0  # no factor is larger, or smaller than its inverse
_LEFT_BY_FIT = 0.15  # the share of the noise of rounded weights that fitting does not remove
_LEFT_BY_SNAPPING = 0.05  # of that, for weights that the factors are then fitted to
_COVERED = 0.75  # of the largest value: a vendor's quantizer gives up the rest for finer steps
_OWN_SHARE, _WHOLE_SHARE = 0.15, 0.0005  # of the noise, which a change of form must remove
_TINY = 1e-300


@dataclass(frozen=True)
class _Term:
    """The noise from rounding one tensor: its squared range, times what a unit of noise costs.

    A blob or a bias is a matrix of one column, whose factor is fixed.
    """

    powers: Tensor
    """Magnitudes to the ``_POWER``, as (groups, rows, columns)."""
    rows: Tensor
    columns: Tensor
    row_gain: Tensor
    column_power: Tensor

    @classmethod
    def of_vector(cls, largest: Tensor, numbers: Tensor, gain: Tensor) -> _Term:
        powers, one = largest.double().reshape(1, -1, 1) ** _POWER, torch.ones(1, 1)
        return cls(powers, numbers[None], (one * FIXED).long(), gain[None], one)

    def noise(self, factors: Tensor) -> float:
        rows, columns = factors[self.rows], factors[self.columns]
        powers = (rows[:, None] ** _POWER @ self.powers @ columns[:, :, None] ** -_POWER).sum()
        costs = (self.row_gain / rows**2).sum(1) @ (self.column_power * columns**2).sum(1)
        return float(powers ** (2 / _POWER) * costs)

    def push(self, factors: Tensor, up: Tensor, down: Tensor) -> None:
        """Add how much the term gains from raising each factor, and from lowering it."""
        rows, columns = factors[self.rows], factors[self.columns]
        raised, lowered = rows**_POWER, columns**-_POWER
        by_row = (self.powers @ lowered[:, :, None])[:, :, 0] * raised
        by_column = (raised[:, None] @ self.powers)[:, 0] * lowered
        gain, power = self.row_gain / rows**2, self.column_power * columns**2
        row_noise, column_noise = gain * power.sum(1, True), power * gain.sum(1, True)
        total = float(by_row.sum()) + _TINY
        squared_range = total ** (2 / _POWER)
        share = squared_range * float(row_noise.sum()) / total
        up.index_add_(0, self.rows.flatten(), row_noise.flatten(), alpha=squared_range)
        up.index_add_(0, self.columns.flatten(), by_column.flatten(), alpha=share)
        down.index_add_(0, self.rows.flatten(), by_row.flatten(), alpha=share)
        down.index_add_(0, self.columns.flatten(), column_noise.flatten(), alpha=squared_range)


def equalize(
    nets: Nets, rounded: Collection[Blob], channels: Mapping[Blob, Channels], scheme: Scheme
) -> dict[Blob, Tensor]:
    """Rescale the nets' weights in place. Give the factors of each blob that changed."""
    free = free_factors(nets)
    scalable = {blob for blob, numbers in free.of_blob.items() if numbers.any()}
    blobs = [blob for blob in nets.graph.blobs() if blob in rounded and blob in scalable]
    factors = _balanced(free.count, list(_terms(free, blobs, channels)))
    _fill_ranges(factors, free, blobs, channels, scheme)
    if scheme.is_ours:
        _snap_to_weights(factors, free, scheme)
    of_blob = {blob: factors[numbers].float() for blob, numbers in free.of_blob.items()}
    for node, layer in free.layers.items():
        if node.inputs[0] in scalable or node.output in scalable:
            node.op = layer.rescaled(of_blob[node.inputs[0]], of_blob[node.output])
    return {blob: of_blob[blob] for blob in scalable}


def paying(
    nets: Nets,
    rounded: Collection[Blob],
    channels: Mapping[Blob, Channels],
    offers: list[Unpinning],
) -> Iterator[Unpinning]:
    """Find the changes that would remove much of their own noise, and enough of the whole."""
    free = free_factors(nets, {offer.node for offer in offers})
    terms = list(_terms(free, [blob for blob in nets.graph.blobs() if blob in rounded], channels))
    factors = _balanced(free.count, terms, _ROUNDS // 3)
    noises = [term.noise(factors) for term in terms]
    numbers = [{*term.rows.flatten().tolist(), *term.columns.flatten().tolist()} for term in terms]
    for offer in offers:
        (other,) = {*offer.node.inputs, *offer.node.outputs} - {offer.blob}
        own, pinned = free.of_blob[offer.blob], factors.clone()
        pinned[own] = factors[free.of_blob[other]]
        pinned[FIXED], moved = 1, set(own.tolist()) - {FIXED}
        near = [n for n, of_term in enumerate(numbers) if not moved.isdisjoint(of_term)]
        before, after = sum(terms[n].noise(pinned) for n in near), sum(noises[n] for n in near)
        if before - after > max(_OWN_SHARE * before, _WHOLE_SHARE * sum(noises)):
            yield offer


def _terms(free: Factors, blobs: list[Blob], channels: Mapping[Blob, Channels]) -> Iterator[_Term]:
    for blob in blobs:
        needed = channels[blob].needed.abs().amax(0)
        yield _Term.of_vector(needed, free.of_blob[blob], channels[blob].gain)
    for node, layer in free.layers.items():
        rows, columns = free.of_blob[node.output], free.of_blob[node.inputs[0]]
        if not (rows.any() or columns.any()):
            continue
        weights, gain = layer.by_channel, channels[node.output].gain * _LEFT_BY_FIT
        if _is_gate(layer, rows):
            gain = gain * _LEFT_BY_SNAPPING
        power = channels[node.inputs[0]].variance * weights.shape[3]
        vectors = (part.reshape(layer.groups, -1) for part in (rows, columns, gain, power))
        yield _Term(weights.abs().amax(3).double() ** _POWER, *vectors)
        if layer.bias is not None:
            yield _Term.of_vector(layer.bias.abs(), rows, gain * _LEFT_BY_FIT)


def _balanced(count: int, terms: list[_Term], rounds: int = _ROUNDS) -> Tensor:
    """Move each factor until what it gains by rising equals what it gains by falling."""
    factors = torch.ones(count, dtype=torch.float64)
    for _ in range(rounds):
        up, down = torch.full((2, count), _TINY, dtype=torch.float64)
        for term in terms:
            term.push(factors, up, down)
        factors *= ((up / down) ** (1 / (2 * _POWER))).clamp(0.5, 2)
        factors.clamp_(1 / _MOST, _MOST)[FIXED] = 1
    return factors


def _fill_ranges(
    factors: Tensor,
    free: Factors,
    blobs: list[Blob],
    channels: Mapping[Blob, Channels],
    scheme: Scheme,
) -> None:
    """Scale whole blobs by up to 2, so that they fill a range that the chip has."""
    loose = {blob: free.of_blob[blob][free.of_blob[blob] != FIXED] for blob in blobs}
    if not loose:
        return
    family = lowest_linked(free.count, [(own, own.roll(1)) for own in loose.values()])
    members: dict[int, list[Blob]] = {}
    for blob, own in loose.items():
        members.setdefault(int(family[own[0]]), []).append(blob)
    for first, related in members.items():
        choices = torch.where(family == first, 2 ** (torch.arange(-8, 8)[:, None] / 16), 1.0)
        noise = torch.zeros(len(choices), dtype=torch.float64)
        for blob in related:
            scaled = factors[free.of_blob[blob]] * choices[:, free.of_blob[blob]]
            ends = channels[blob].needed if scheme.is_ours else channels[blob].seen * _COVERED
            largest = (scaled * ends.abs().amax(0)).amax(1).clamp(min=_TINY)
            ranges = noise.new_tensor([scheme.covering(each) for each in largest.tolist()])
            noise += ranges**2 * (channels[blob].gain / scaled**2).sum(1)
        factors *= choices[noise.argmin()]


def _is_gate(layer: Linear, rows: Tensor) -> bool:
    """Tell whether a layer only takes each channel back to a fixed scale."""
    return layer.matrix.shape[1:] == (1, 1) and not rows.any()


def _snap_to_weights(factors: Tensor, free: Factors, scheme: Scheme) -> None:
    """Lower the factors that a gate's layer undoes, until its weights lie on their grid.

    It has one weight for each channel, so no other weight could make up for the rounding.
    """
    done = torch.zeros(free.count, dtype=torch.bool)
    done[FIXED] = True
    for node, layer in reversed(free.layers.items()):
        rows, columns = free.of_blob[node.output], free.of_blob[node.inputs[0]]
        if not _is_gate(layer, rows) or done[columns].any():
            continue
        weights = layer.matrix.flatten().abs() / factors[columns]
        if weights.all():
            step = scheme.covering(float(weights.max()) * 128 / 127) / 128
            factors[columns] *= weights / step / (weights / step).ceil()
            done[columns] = True
