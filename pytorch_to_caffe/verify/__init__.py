"""Compares a saved net with the model, output by output and layer by layer."""

from .comparison import Comparison, relative_error
from .outcome import MODEST_CHANGE, Link, MismatchError, Verification
