"""Alibaba's MNN."""

from .target import Mnn

__all__ = ["Mnn"]
