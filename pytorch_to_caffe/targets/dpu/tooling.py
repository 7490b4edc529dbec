"""What runs the DPU's nets, and reads its dumps."""

from ...runtimes.tooling import Tooling
from .dumps import BoardDumps, StepDumps, TextDumps
from .runner import LAYERS
from .runtime import Vitis

TOOLING = Tooling([Vitis], [TextDumps, BoardDumps, StepDumps], LAYERS, "xilinx")
