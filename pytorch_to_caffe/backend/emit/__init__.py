"""Stage 5: turn a legal graph into the layers of a file, name them, and fill Caffe's messages."""

from .classic_names import classic_names
from .layers import InPlace, Layer, file_layers, stored_bytes, usual_in_place
from .messages import schema_for, to_net
from .names import NameRules, Style, assign_names, module_names, name_map
