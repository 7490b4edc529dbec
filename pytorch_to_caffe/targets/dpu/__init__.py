"""The Xilinx DPU, through Vitis AI 2.0 or earlier."""

from .target import Dpu
