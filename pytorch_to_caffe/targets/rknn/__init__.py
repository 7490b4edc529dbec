"""Rockchip's NPUs, through RKNN-Toolkit2."""

from .target import Rknn

__all__ = ["Rknn"]
