"""Per-layer timings: reading them, and finding the layer that each belongs to."""

from .attribution import attribute
from .reading import as_timings, read_timings
