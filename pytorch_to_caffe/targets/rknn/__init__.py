"""Rockchip's NPUs, through RKNN-Toolkit2."""

from .target import Rknn
