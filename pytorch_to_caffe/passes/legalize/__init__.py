"""Stage 3: rewrite a graph in the layers of one target.

A lowering rule replaces one kind of node with others. ``stock`` has the rules that reach the
layers of Caffe 1.0, and a target's own rules come before them.
"""

from .finish import choose_reshape_forms, isolate_outputs
from .legalizer import Legalizer, Lowering, has_layer, keep
from .rule import Arithmetic, Precision, Rule, RuleSet
from .steps import legalize
from .substitutions import SUBSTITUTIONS
