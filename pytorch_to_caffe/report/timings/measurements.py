"""What a timing file says."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path


class Timings(dict[str, float]):
    """Milliseconds by layer name. ``notes`` says what had to be assumed in reading them."""

    path: Path | None = None
    """The file that they came from, which a report must not replace."""

    def __init__(
        self, measurements: Iterable[tuple[str, float]], notes: Iterable[str] = ()
    ) -> None:
        found: defaultdict[str, list[float]] = defaultdict(list)
        for name, ms in measurements:
            found[name].append(ms)
        counts = {len(times) for times in found.values()}
        runs = min(counts) if len(counts) == 1 else 1
        super().__init__({name: math.fsum(times) / runs for name, times in found.items()})
        self.notes = list(notes)
        if runs > 1:
            self.notes.append(f"Every layer is timed {runs} times, so the mean is shown.")
        elif repeated := [name for name, times in found.items() if len(times) > 1]:
            self.notes.append(
                f"Some layers are timed more than once, as {repeated[0]!r} is. "
                "Their times are added up."
            )
