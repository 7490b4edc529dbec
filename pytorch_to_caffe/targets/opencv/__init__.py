"""OpenCV 4's DNN module."""

from .target import OpenCV

__all__ = ["OpenCV"]
