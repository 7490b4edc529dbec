"""Compares a saved net with the model, output by output and layer by layer."""

from .comparison import Comparison, relative_error
from .outcome import MismatchError, Verification

__all__ = ["Comparison", "MismatchError", "Verification", "relative_error"]
