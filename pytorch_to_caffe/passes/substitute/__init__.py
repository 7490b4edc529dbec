"""Changes of a model's values that the user allows by name, and that need more than one rule.

The substitutions that are a single lowering rule are in ``legalize``, and in the targets' folders.
"""

from .allowed import SMOOTHERS, Allowed, substitution_names
from .as_hard import AsHard
from .as_relus import AsRelus
from .fake_quantization import drop_fake_quantization
from .quantizers import find_quantizers
from .smoother import Smoother
