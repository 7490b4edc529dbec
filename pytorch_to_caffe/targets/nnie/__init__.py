"""HiSilicon NNIE."""

from .target import Nnie

__all__ = ["Nnie"]
