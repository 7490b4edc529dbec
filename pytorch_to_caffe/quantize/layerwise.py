"""Fits the layers in order, each from what the chip will give it to what the model gives."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from ..diagnostics.progress import tracked
from ..ir import Graph, Plan
from .calibration import weight_grids
from .fit import Moments, fit_layer
from .linear import Linear, channels_at, places_in
from .paths import Path, guide, peak_bytes
from .rescaling import Rescaled, rescaled
from .rounded import Inputs, rounded_op
from .scheme import Scheme

_LIVE_BYTES = 1200 * 2**20  # for the blobs of all samples, on both paths
_PLACES = 2**13  # where a layer is fitted, at least
_PLACES_PER_COLUMN = 12
_CHUNK = 256  # places at a time


class Fitter:
    """Changes the nets of a plan in place. They have been prepared by the scheme."""

    def __init__(self, plan: Plan, scheme: Scheme, exact: Graph | None) -> None:
        self._plan, self._scheme, whole = plan, scheme, plan.joined()
        self._on_chip = dict.fromkeys(node for net in plan.nets for node in net.graph.nodes)
        fitted = [node for node in self._on_chip if Linear.fitted(node)]
        self._guide = guide(whole, fitted, exact)
        self._aims = dict(zip(fitted, self._guide.outputs, strict=True))
        self._generator = torch.Generator().manual_seed(0)
        self.most_batches = max(_LIVE_BYTES // (peak_bytes(whole) + peak_bytes(self._guide)), 2)
        """How many batches of the example's size fit into the memory that it allows itself."""

    def fit(self, batches: Sequence[Inputs]) -> Rescaled:
        """Change the weights. The result has the grids that they were fitted to."""
        scheme = self._scheme
        result = plan, grids, channels, units, _ = rescaled(self._plan, scheme, batches)
        whole = plan.joined()
        chip, model = Path(whole, batches), Path(self._guide, batches)
        for node in tracked(whole.nodes, "Tuning layers"):
            if node in self._aims and (layer := Linear.of(node)):
                unit, sums = units.get(node.output), Moments(layer)
                pairs = zip(chip[node.inputs[0]], model.reach(self._aims[node]), strict=True)
                for given, wanted in self._drawn(layer, pairs, len(batches)):
                    sums.add(given, unit.into.outputs(wanted[None])[0][0] if unit else wanted)
                node.op = fit_layer(layer, sums, channels[node.output].gain.float(), scheme)
                grids.weights[node] = weight_grids(node.op, scheme)
            op = rounded_op(node, grids, scheme) if node in self._on_chip else node.op
            chip.run(node, op, grids.blobs)
        for net in plan.nets:
            scheme.hold(net.graph, grids)
        return result

    def _drawn(
        self, layer: Linear, pairs: Iterable[tuple[Tensor, Tensor]], count: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Draw places evenly from all batches. Give what the layer gets and should give there."""
        groups, _, columns = layer.matrix.shape
        places = max(_PLACES // (4 if groups > 1 else 1), _PLACES_PER_COLUMN * columns)
        given, wanted = [], []
        for number, (x, y) in enumerate(pairs, 1):
            drawn = torch.randperm(places_in(y.shape), generator=self._generator)
            drawn = drawn[: -(-places // count)].sort().values
            given.append(layer.columns_at(x, drawn))
            wanted.append(channels_at(y, drawn))
            if number == count or sum(part.shape[1] for part in given) >= _CHUNK:
                yield torch.cat(given, 1), torch.cat(wanted, 1)
                given, wanted = [], []
