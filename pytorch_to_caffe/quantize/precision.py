"""Proposes the fewest layers to run with more bits, on a chip that allows it."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from ..ir import Blob, Grid, Node
from .blame import Suspect, noise_alone
from .measures import Outputs, output_noise
from .rounded import Inputs, RoundedNet

GOAL_DB = 30.0
_NEAR = 10**0.1  # one decibel


def propose(
    net: RoundedNet, batches: Sequence[Inputs], wanted: Sequence[Outputs], goal_db: float = GOAL_DB
) -> list[Node]:
    """Take layers, worst first, until the outputs reach the goal or come near the best possible."""
    wider = {node: grids for node in net.ops if (grids := net.scheme.widened(node, net.grids))}

    def noise(marked: Sequence[Node]) -> float:
        grids = net.grids | {blob: grid for node in marked for blob, grid in wider[node].items()}
        return output_noise(zip((net.run(*x, grids=grids) for x in batches), wanted, strict=True))

    if not wider:
        return []
    enough = max(10 ** (-goal_db / 10), noise(list(wider)) * _NEAR)
    if noise([]) <= enough:
        return []
    writers = net.graph.writers()
    suspects = []
    for grids in wider.values():
        first = min((writers[blob] for blob in grids), key=net.graph.nodes.index)
        suspects.append(Suspect(first, False, {blob: net.grids[blob] for blob in grids}))
    alone = dict(zip(wider, noise_alone(net, suspects, batches, "Ranking layers"), strict=True))
    ranked: list[Node] = []
    covered: dict[Blob, Grid] = {}
    for node in sorted(wider, key=lambda node: -alone[node]):
        if wider[node].keys() - covered.keys():
            ranked.append(node)
            covered |= wider[node]
    count = bisect.bisect_left(range(len(ranked)), True, key=lambda n: noise(ranked[:n]) <= enough)
    return ranked[:count]
