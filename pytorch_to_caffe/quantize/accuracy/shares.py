"""A share with its 95% interval, from the counts of single samples."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...tasks.task import Array, Count
from ..rows import Agreement

_Z = 1.959964  # 95% of a normal distribution lies within this many deviations
_TAIL = 0.025


def share_of(name: str, counts: Sequence[Count]) -> Agreement | None:
    """Add up the counts of the samples. None if they hold nothing, such as not one box."""
    hits, totals = _table([x.hits for x in counts]), _table([x.total for x in counts])
    if not totals.any():
        return None
    details = Counter[str]()
    for count in counts:
        details.update(count.details)
    used = totals.any(1)
    share = float(_mean_share(hits.sum(0), totals.sum(0)))
    low, high = _wilson(share, _independent_trials(share, hits[used], totals[used]))
    if (samples := int(used.sum())) < 3:  # Wilson's is too narrow here, so take the exact bound
        low, high = min(low, _TAIL ** (1 / samples)), max(high, 1 - _TAIL ** (1 / samples))
    return Agreement(name, share, "share", False, len(counts), low, high, dict(details))


def _table(rows: Sequence[float | Array]) -> Array:
    """Give one row for each sample, and one column for each class."""
    table = np.zeros((len(rows), max(map(np.size, rows))))
    for place, row in zip(table, rows, strict=True):
        place[: np.size(row)] = row
    return table


def _mean_share(hits: Array, totals: Array) -> Array:
    present = totals > 0
    return (hits / np.where(present, totals, 1)).sum(-1) / present.sum(-1)


def _independent_trials(share: float, hits: Array, totals: Array) -> float:
    """Find how many independent trials would pin a share down as well as these samples do.

    The pixels or boxes of one image fail together, so their number says too much. The jackknife
    measures how the share varies from sample to sample. With few samples that is itself unsure,
    and then little more than their number counts.
    """
    samples = len(hits)
    if samples < 3 or share in (0, 1):
        return samples
    without_each = _mean_share(hits.sum(0) - hits, totals.sum(0) - totals)
    variance = float(without_each.var()) * (samples - 1) ** 2 / samples
    trials = min(share * (1 - share) / variance if variance else math.inf, float(totals.sum()))
    return min(trials, samples + (trials - samples) * (samples - 2) / (samples + 2))


def _wilson(share: float, trials: float) -> tuple[float, float]:
    weight = _Z**2 / trials
    centre = (share + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return min(max(centre - reach, 0.0), share), max(min(centre + reach, 1.0), share)
