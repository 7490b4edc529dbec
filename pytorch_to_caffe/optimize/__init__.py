"""Stage 3: small rewrites of the layer graph. Each one keeps the values.

``OPTIMIZATIONS`` are optional. The others make the graph one that Caffe can load.
"""

from collections.abc import Callable

from ..ir.graph import Graph
from .affine import fold_affines, merge_affines
from .batch import what_fixes_batch
from .cleanup import drop_dead_layers, drop_identities, silence_unread_blobs
from .editor import Editor
from .in_place import run_in_place
from .layout import (
    drop_flattening,
    fold_channel_picks,
    fold_padding,
    merge_reshapes,
    merge_transposes,
)
from .spelling import isolate_outputs, respell, spell_out, spell_reshapes
from .weights import copy_weights, share_weights

Pass = Callable[[Graph], None]

# Transposes and padding are easiest to merge while each is still a single layer.
BEFORE_SPELLING: tuple[Pass, ...] = (
    drop_identities,
    merge_reshapes,
    merge_transposes,
    fold_padding,
)
OPTIMIZATIONS: tuple[Pass, ...] = (
    merge_reshapes,
    drop_flattening,
    merge_affines,
    fold_affines,
    fold_channel_picks,
    drop_identities,
)

__all__ = [
    "BEFORE_SPELLING",
    "OPTIMIZATIONS",
    "Editor",
    "Pass",
    "copy_weights",
    "drop_dead_layers",
    "isolate_outputs",
    "merge_reshapes",
    "respell",
    "run_in_place",
    "share_weights",
    "silence_unread_blobs",
    "spell_out",
    "spell_reshapes",
    "what_fixes_batch",
]
