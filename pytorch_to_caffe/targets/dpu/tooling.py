"""What runs the DPU's nets, and reads its dumps."""

from ...runtimes.tooling import Tooling
from .runner import LAYERS

TOOLING = Tooling(layers=LAYERS)
