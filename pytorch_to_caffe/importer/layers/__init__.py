"""One module class for each layer type. Importing a class adds it to ``LAYERS``."""

from . import elementwise, forks, layout, norms, products, ssd, windows
from .layer import LAYERS, Layer
