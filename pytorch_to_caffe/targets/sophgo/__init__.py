"""Sophgo's and Cvitek's TPUs, through TPU-MLIR."""

from .target import Sophgo
