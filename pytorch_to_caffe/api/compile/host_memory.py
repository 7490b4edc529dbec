"""The limit on the memory that a step on the host works in."""

from __future__ import annotations

from collections.abc import Iterable

from ...diagnostics import Blocker, Code, ExportError, StopAt
from ...estimate import elements
from ...ir import Graph
from ...quantize.paths import peak_bytes

MOST_BYTES = 768 * 2**20  # three times the scores of 30 classes for each pixel of a 1080p frame


def check_host_memory(steps: Iterable[Graph]) -> None:
    """Refuse each step that holds more at once, by its largest result."""
    blockers = []
    for graph in steps:
        if (size := peak_bytes(graph)) > MOST_BYTES:
            largest = max(graph.nodes, key=lambda node: elements(node.outputs))
            reason = f"the host would need {size >> 20} MiB of memory for it, and the limit is "
            remedies = "use a smaller input or batch", StopAt()
            reason += f"{MOST_BYTES >> 20} MiB"
            blockers.append(Blocker(largest.origin, reason, remedies, Code.TARGET_LIMIT))
    if blockers:
        raise ExportError.listing(blockers)
