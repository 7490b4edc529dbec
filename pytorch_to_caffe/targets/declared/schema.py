"""The schema of a declared target."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from caffe_proto import Schema, load_schema

from ...diagnostics import ExportError
from ..fork_layers import CEIL_MODE

# No fork uses these numbers. So a tool skips the fields in the caffemodel, whatever its own numbers
# are, and takes them from the prototxt.
_FIELDS = {
    "Permute": {
        "LayerParameter": {"permute_param": "PermuteParameter = 400001"},
        "PermuteParameter": {"order": "repeated uint32 = 1"},
    },
    "Upsample": {
        "LayerParameter": {"upsample_param": "UpsampleParameter = 400002"},
        "UpsampleParameter": {"scale": "int32 = 1"},
    },
    "Interp": {
        "LayerParameter": {"interp_param": "InterpParameter = 400003"},
        "InterpParameter": {"height": "int32 = 1", "width": "int32 = 2"},
    },
    CEIL_MODE: {"PoolingParameter": {"ceil_mode": "bool = 400004 [default = true]"}},
}


def extended_schema(
    base: str | Schema, added: Collection[str], own: Mapping[str, Mapping[str, str]]
) -> Schema:
    """Add the fields of the added layers, and then the user's own."""
    schema = load_schema(base)
    try:
        for layer in sorted(_FIELDS.keys() & added):
            schema = schema.with_fields(_FIELDS[layer], replace=False)
        return schema.with_fields(own) if own else schema
    except ValueError as error:
        raise ExportError(f"The target's schema is wrong: {error}.") from None
