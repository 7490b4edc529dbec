"""Stage 4: small passes that make a graph leaner, and keep its values."""

from ...ir import Pass
from .affine import fold_affines, merge_affines
from .cleanup import drop_identities
from .layout import (
    drop_flattening,
    fold_channel_picks,
    fold_padding,
    merge_reshapes,
    merge_transposes,
)

LAYOUT_PASSES: tuple[Pass, ...] = (drop_identities, merge_reshapes, merge_transposes, fold_padding)
"""These run while each transpose and each padding is still one node."""
PASSES: tuple[Pass, ...] = (
    merge_reshapes,
    drop_flattening,
    merge_affines,
    fold_affines,
    fold_channel_picks,
    drop_identities,  # last, because merged scales may have cancelled
)
