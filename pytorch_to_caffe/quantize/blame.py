"""What rounding does at each layer, and how much of the outputs' noise each layer causes."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..diagnostics.progress import tracked
from ..ir import Blob, Grid, Node, ops
from .linear import Linear, by_channel
from .measures import Noise, decibels, output_noise
from .paths import Path
from .rounded import Inputs, RoundedNet
from .rows import Int8Row
from .sensitivity import Prober

_FAR_APART = 8  # three of the seven bits of a magnitude
_TRIED = 16  # suspects that get a run of their own


class Suspect(NamedTuple):
    """What is rounded in one trial. All else stays in float."""

    first: Node
    """The first node that is affected."""
    weights: bool
    """Whether that node's own weights are rounded."""
    grids: Mapping[Blob, Grid]


def noise_alone(
    net: RoundedNet, suspects: Sequence[Suspect], batches: Sequence[Inputs], label: str
) -> list[float]:
    """Find the noise in the outputs, with each suspect alone rounded.

    A run for each would take time as the square of the layers. So gradients estimate all of them
    in one pass, and only the worst are run.
    """
    if len(suspects) <= _TRIED:
        return _tried(net, suspects, batches, label)
    found = _estimated(net, suspects, batches)
    worst = sorted(range(len(found)), key=lambda n: -found[n])[:_TRIED]
    tried = _tried(net, [suspects[n] for n in worst], batches, label)
    ratios = [noise / found[n] for n, noise in zip(worst, tried, strict=True) if found[n]]
    unit, exact = statistics.median_low(ratios or [0]), dict(zip(worst, tried, strict=True))
    return [exact.get(n, estimate * unit) for n, estimate in enumerate(found)]


def _estimated(
    net: RoundedNet, suspects: Sequence[Suspect], batches: Sequence[Inputs]
) -> list[float]:
    """Weigh each error by its gradient. The errors of different channels count as unrelated."""
    prober, found = Prober(net.plan), [0.0] * len(suspects)
    for probed in map(prober.probe, batches):
        for number, (first, weights, grids) in enumerate(suspects):
            changed = {blob: grid.round(probed[blob].value) for blob, grid in grids.items()}
            errors = [(blob, x - probed[blob].value) for blob, x in changed.items()]
            if weights and net.ops.get(first, first.op) is not first.op:
                (x,) = net.ops[first].outputs(*(probed[blob].value for blob in first.inputs))
                errors.append((first.output, x - probed[first.output].value))
            for blob, error in errors:
                effects = by_channel(error * probed[blob].gradient).sum(2).nan_to_num(0, 0, 0)
                found[number] += float(effects.double().square().sum())
    return found


def _tried(
    net: RoundedNet, suspects: Sequence[Suspect], batches: Sequence[Inputs], label: str
) -> list[float]:
    graph, exact = net.graph, [net.graph.run(*inputs) for inputs in batches]
    place = {node: index for index, node in enumerate(graph.nodes)}
    path, reached, found = Path(graph, batches), 0, [0.0] * len(suspects)
    for number in tracked(sorted(range(len(found)), key=lambda n: place[suspects[n].first]), label):
        first, weights, grids = suspects[number]
        for node in graph.nodes[reached : place[first]]:
            path.run(node, node.op)
        reached, trial = place[first], path.fork()
        for node in graph.nodes[reached:]:
            trial.run(
                node, net.ops.get(node, node.op) if weights and node is first else node.op, grids
            )
        outputs = zip(*(trial[blob] for blob in graph.outputs), strict=True)
        found[number] = output_noise(zip(outputs, exact, strict=True))
    return found


def layer_rows(net: RoundedNet, batches: Sequence[Inputs]) -> dict[Node, Int8Row]:
    """Give the figures of each input and each layer of the nets."""
    owned = _owned_grids(net)
    nodes = [node for node in net.graph.nodes if node in net.ops or node in owned]
    rounding = [node for node in nodes if node in owned or net.ops[node] is not node.op]
    suspects = [Suspect(node, True, owned.get(node, {})) for node in rounding]
    alone = dict(
        zip(rounding, noise_alone(net, suspects, batches, "Finding the blame"), strict=True)
    )
    total = math.fsum(alone.values())
    noises, largest = _noise_at_each_blob(net, batches)
    rows = {}
    for node in nodes:
        blob = node.outputs[0]
        rounded, grid = next(iter(owned.get(node, {}).items()), (blob, net.grids.get(blob)))
        rows[node] = Int8Row(
            *net.ranges[blob],
            bits=grid.bits if grid else None,
            position=grid.step_position if grid else None,
            snr_db=decibels(noises[blob].relative),
            blame=alone[node] / total if node in alone and 0 < total < math.inf else None,
            cause="; ".join(_causes(net, node, rounded, largest) if node in alone else ()) or None,
        )
    return rows


def _owned_grids(net: RoundedNet) -> dict[Node, dict[Blob, Grid]]:
    """Charge each rounding to the layer that computed the values, past ReLUs and MAX pools."""
    writers, owned = net.graph.writers(), dict[Node, dict[Blob, Grid]]()
    for blob, grid in net.grids.items():
        node = writers[blob]
        while _selects(node) and node.inputs[0] not in net.grids:
            node = writers[node.inputs[0]]
        owned.setdefault(node, {})[blob] = grid
    return owned


def _selects(node: Node) -> bool:
    is_maximum = isinstance(node.op, ops.Pooling) and node.op.method == "MAX"
    return is_maximum or isinstance(node.op, (ops.ReLU, ops.ReLU6, ops.LeakyReLU))


def _noise_at_each_blob(
    net: RoundedNet, batches: Sequence[Inputs]
) -> tuple[dict[Blob, Noise], dict[Blob, Tensor]]:
    """Run the whole net rounded and in float. Also find each channel's largest magnitude."""
    noises = {blob: Noise() for blob in net.graph.blobs()}
    largest: dict[Blob, Tensor] = {}
    for inputs in batches:
        exact, rounded = Path(net.graph, [inputs]), Path(net.graph, [inputs])
        for node in net.graph.nodes:
            exact.run(node, node.op)
            rounded.run(node, net.ops.get(node, node.op), net.grids)
            for blob in node.outputs:
                (wanted,), (got,) = exact[blob], rounded[blob]
                noises[blob].add(got, wanted)
                if wanted.ndim > 2:  # a few samples say little about a channel of one value
                    tops = wanted.abs().amax([0, *range(2, wanted.ndim)])
                    largest[blob] = torch.maximum(largest.get(blob, tops), tops)
    return noises, largest


def _causes(
    net: RoundedNet, node: Node, rounded: Blob, largest: Mapping[Blob, Tensor]
) -> Iterator[str]:
    if isinstance(node.op, (ops.Concat, ops.EltwiseSum)):
        tops = [top for blob in node.inputs if (top := _magnitude(net, blob))]
        if tops and max(tops) >= _FAR_APART * min(tops):
            yield f"it joins unlike ranges, up to {min(tops):.3g} and up to {max(tops):.3g}"
            return
    layer = Linear.of(node)
    if layer and (ratio := _disparity(layer.matrix.abs().amax(2))) >= _FAR_APART:
        yield f"its weights' channels lie far apart: the widest is {ratio:.0f} times the median"
    if grid := net.grids.get(rounded):
        if rounded in largest and (ratio := _disparity(largest[rounded])) >= _FAR_APART:
            yield f"its output's channels lie far apart: the widest is {ratio:.0f} times the median"
        if _magnitude(net, rounded) > 1.5 * grid.limit:
            yield f"values up to {_magnitude(net, rounded):.3g} saturate at {grid.limit:.3g}"


def _magnitude(net: RoundedNet, blob: Blob) -> float:
    return max(map(abs, net.ranges[blob]))


def _disparity(ranges: Tensor) -> float:
    live = ranges[ranges > 0]
    return float(live.max() / live.median()) if len(live) else 1.0
