"""Turns what a user types into a model, its weights and its inputs."""

from .failures import LoadError, listed, one_line
from .inputs import DTYPES, Inputs, load_inputs
from .models import Model, load_model
from .samples import load_samples
from .weights import Weights, load_weights

__all__ = [
    "DTYPES",
    "Inputs",
    "LoadError",
    "Model",
    "Weights",
    "listed",
    "load_inputs",
    "load_model",
    "load_samples",
    "load_weights",
    "one_line",
]
