"""What runs OpenCV's nets."""

from ...runtimes.tooling import Tooling
from .runner import LAYERS
from .runtime import OpenCV

TOOLING = Tooling([OpenCV], layers=LAYERS, schema="opencv")
