"""Finds the layer that each timing belongs to."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..rows import LayerRow


def attribute(
    timings: Mapping[str, float], layers: Sequence[LayerRow]
) -> tuple[list[LayerRow], dict[str, float]]:
    """The layers with their times, and the timings that match none."""
    owners = _added_by_caffe(layers) | {layer.name: layer.name for layer in layers}
    shortened = _by_profiler_name(layers)
    times: defaultdict[str, list[float]] = defaultdict(list)
    unmatched = {}
    for name, ms in timings.items():
        # An apostrophe is how a CSV keeps a name such as 1.10 from becoming a number.
        if owner := owners.get(name) or owners.get(name.removeprefix("'")) or shortened(name):
            times[owner].append(ms)
        else:
            unmatched[name] = ms
    timed = [
        replace(layer, time_ms=math.fsum(times[layer.name])) if layer.name in times else layer
        for layer in layers
    ]
    return timed, unmatched


def _by_profiler_name(layers: Sequence[LayerRow]) -> Callable[[str], str | None]:
    """Profilers write punctuation as ``_``, and cut a long name to ``...`` and its end."""
    by_plain: defaultdict[str, list[str]] = defaultdict(list)
    for layer in layers:
        by_plain[re.sub(r"\W", "_", layer.name)].append(layer.name)

    def find(name: str) -> str | None:
        found = by_plain.get(name, [])
        if name.startswith("..."):
            end = re.sub(r"\W", "_", name[3:])
            found = [own for plain in by_plain if plain.endswith(end) for own in by_plain[plain]]
        return found[0] if len(found) == 1 else None

    return find


def _added_by_caffe(layers: Sequence[LayerRow]) -> dict[str, str]:
    """The layers that Caffe adds as it loads a net, each with the layer whose blob it serves."""
    # A blob with several readers gets a Split, named for the blob, its writer and its position.
    owners = {
        f"{top}_{layer.name}_{position}_split": layer.name
        for layer in layers
        for position, top in enumerate(layer.tops)
    }
    # Inputs declared by `input:` lines become the tops of one layer, named "input".
    inputs = [layer.name for layer in layers if layer.type == "Input"]
    owners |= {f"{name}_input_{position}_split": name for position, name in enumerate(inputs)}
    return owners | {"input": inputs[0]}
