"""Says why a step is on the host."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...diagnostics import Origin
from ...ir import Node
from .costs import BESIDE, SMALL


def host_reasons(nodes: Sequence[Node], on_host: Mapping[Node, str]) -> list[str]:
    """Give one line per reason, with its first call. The target's refusals come first."""
    calls: defaultdict[str, dict[Origin, None]] = defaultdict(dict)
    for node in nodes:
        if node in on_host:
            calls[on_host[node]][node.origin] = None
    lines = []
    for reason in sorted(calls, key=lambda reason: reason in (BESIDE, SMALL)):
        first, *others = calls[reason]
        more = f" and {len(others)} more" if others else ""
        lines.append(f"{first}{more}: {reason}")
    return lines
