"""The typed graph that every stage after capture works on.

A ``Node`` applies one ``Op`` to some ``Blob``s. Each op type is one class in ``ops``, which
holds all that is known about it. A graph needs no export and no target to be checked or run.
"""

from . import ops
from .batch import what_fixes_batch
from .bounds import Bounds
from .change import Change, Smoothing, Substitution, Tuning
from .check import InvalidGraphError
from .editor import Editor
from .graph import Graph, Hook
from .grids import Grid, Grids
from .node import Blob, Layer, Node
from .op import Op
from .passes import Pass, drop_dead_nodes, run_passes
from .plan import HostStep, NetStep, Plan, Step
from .shapes import Shape
from .sharing import shared_weights, snapshot_weights
from .weight import Weight
