"""Rewrites a graph in the layers of one target.

A lowering rule replaces the nodes of one op type with others. ``stock`` has the rules that reach
the layers of Caffe 1.0, and a target's own rules come before them.
"""

from .legalizer import Legalizer, Lowering, has_layer, keep, lowered, lowering, rewrite
from .rule import Arithmetic, Precision, Rule, RuleSet
from .steps import isolate_outputs, lower_by, lower_computation, lower_data_movement
from .substitutions import SUBSTITUTIONS
