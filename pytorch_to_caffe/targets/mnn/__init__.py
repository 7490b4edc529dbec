"""Alibaba's MNN."""

from .target import Mnn
