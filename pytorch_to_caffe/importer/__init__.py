"""Makes an ``nn.Module`` of a prototxt and a caffemodel."""

from .converters import CONVERTERS
from .loading import load_caffe
from .model import CaffeModel
