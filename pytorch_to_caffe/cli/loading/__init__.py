"""Turns what a user types into a model, its weights and its inputs."""

from .failures import LoadError
from .inputs import Inputs, load_inputs
from .models import Model, load_caffe_model, load_model
from .source import load_metric
from .weights import Weights, load_weights
