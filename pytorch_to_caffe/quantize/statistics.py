"""How far each channel's values reach, and how much the outputs depend on them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..data.errors import DataError
from ..ir import Blob, Node, Plan
from .calibration import not_finite
from .flat_ends import without_flat_ends
from .linear import by_channel
from .rounded import Inputs
from .sensitivity import Prober

_PROBES = 16  # batches that are also run backwards
_LEAST_GAIN = 1e-3  # of the mean: a channel that the samples leave idle may matter for others
_LARGEST = 1e12  # sums of squares of more may overflow
_TAIL = 4  # one in so many samples shows how the peaks fall off
_ROUNDING_NOISE = 1 / (12 * 128**2)  # of a squared range
_DOUBT = 0.5  # how far a channel of one value is taken to be like the others


@dataclass(frozen=True)
class Channels:
    """Numbers for each channel of a blob. A pair of rows holds the low ends and the high ends."""

    seen: Tensor
    """The pair of ends on the samples."""
    needed: Tensor
    """The pair of ends that a grid should hold, for other samples too."""
    together: Tensor
    """The two ends that a grid should hold, if no channel gets a scale of its own."""
    variance: Tensor
    gain: Tensor
    """The relative noise in the model's outputs, per unit of noise power in this channel."""

    def moved(self, centre: Tensor | float, factor: Tensor | float = 1) -> Channels:
        """Give the numbers of ``(x - centre) * factor``."""
        seen, needed = ((ends - centre) * factor for ends in (self.seen, self.needed))
        together = torch.stack([needed.min(), needed.max()])
        return Channels(seen, needed, together, self.variance * factor**2, self.gain / factor**2)


def measure_channels(plan: Plan, batches: Sequence[Inputs]) -> dict[Blob, Channels]:
    """Run the float plan, and measure each blob of its nets."""
    prober, stride = Prober(plan), -(-len(batches) // _PROBES)
    peaks: defaultdict[Blob, list[Tensor]] = defaultdict(list)
    moments: defaultdict[Blob, list[Tensor]] = defaultdict(list)
    writers = plan.joined().writers()

    def see(node: Node, blob: Blob, x: Tensor) -> None:
        x = by_channel(x)
        peaks[blob].append(torch.stack([-x.amin(2), x.amax(2)]))

    for number, inputs in enumerate(batches):
        if number % stride:
            prober.watch(inputs, see)
            continue
        for blob, (value, gradient) in prober.probe(inputs).items():
            see(writers[blob], blob, value)
            x = by_channel(value)
            mean = x.mean((0, 2), keepdim=True)
            variance = (x - mean).square_().mean((0, 2))
            gain = (by_channel(gradient) * x.sign()).square_().sum((0, 2))  # a zero stays exact
            moments[blob].append(torch.stack([mean.flatten(), variance, gain]))
    found = {}
    for blob, of_batches in peaks.items():
        of_samples = torch.cat(of_batches, 1).double()
        _require_usable(writers[blob], of_samples)
        means, variances, gains = torch.stack(moments[blob], 1).double().nan_to_num(0, 0, 0)
        signs = torch.tensor([[-1], [1]])
        together = _reach(of_samples.amax(2, True), math.prod(blob.shape[1:]))[:, 0]
        found[blob] = Channels(
            of_samples.amax(1) * signs,
            _reach(of_samples, math.prod(blob.shape[2:])) * signs,
            together * signs[:, 0],
            variances.mean(0) + means.var(0, correction=0),
            gains.mean(0) + _LEAST_GAIN * gains.mean(),
        )
    for blob, ends in without_flat_ends(plan.joined(), {b: x.needed for b, x in found.items()}):
        together = found[blob].together.clamp(ends.min(), ends.max())
        found[blob] = replace(found[blob], needed=ends, together=together)
    return found


def _require_usable(node: Node, peaks: Tensor) -> None:
    if not peaks.isfinite().all():
        raise not_finite(node)
    if peaks.max() > _LARGEST:
        raise DataError(
            f"On the calibration data, {node.origin} reaches {float(peaks.max()):.3g}, and tuning "
            f"takes values up to {_LARGEST:.0e}. Take out the samples that hold such outliers, or "
            "scale the model's input."
        )


def _reach(peaks: Tensor, places: int) -> Tensor:
    """Estimate how far a range should reach, from the peaks as (ends, samples, channels).

    A few dozen samples do not show a channel's largest value. So the highest peaks are taken to
    fall off exponentially, and a range ends where saturation beyond it costs as much as rounding.
    A small map has little rounding noise to add up, so it gets more room than a large one.
    """
    count = peaks.shape[1] // _TAIL
    if not count:
        return peaks.amax(1)
    highest = peaks.topk(count + 1, 1).values
    start = highest[:, -1]
    decay = highest[:, :-1].mean(1) - start
    # A channel that was quiet may wake up. The fewer its values, the more it is like the others.
    usual, doubt = decay.quantile(0.5, 1, keepdim=True), _DOUBT / (1 + math.log10(places))
    decay = decay.maximum(decay.maximum(usual / 256) ** (1 - doubt) * usual**doubt)
    width = (start + decay).sum(0).clamp(min=torch.finfo().tiny)
    odds = decay / (_TAIL * places * width * _ROUNDING_NOISE)
    return start + decay * odds.log().clamp(min=0)
