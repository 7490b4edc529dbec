"""Named layers as a ``NetParameter``."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_proto import Net, Schema, load_schema

from ...diagnostics import Blocker, Code, ExportError
from ...ir import Blob, Graph, ops
from .layers import Layer


def schema_for(graph: Graph, name: str | Schema) -> Schema:
    """Load a target's schema, and add the parameter blocks of the user's own layers."""
    schema = load_schema(name)
    for node in graph.nodes:
        if isinstance(op := node.op, ops.Custom) and op.params:
            try:
                schema = schema.with_block(op.param_field, op.params)
                schema.message_class("LayerParameter")(**op.fields())
            except (TypeError, ValueError) as error:
                blocker = Blocker(
                    node.origin,
                    f"its parameters cannot be written: {error}",
                    "give each parameter a plain name, and the same type of value everywhere",
                    Code.CONVERTER_FAILED,
                )
                raise ExportError.listing([blocker]) from None
    return schema


def to_net(
    name: str, inputs: Sequence[Blob], layers: Sequence[Layer], schema: Schema, input_dim: bool
) -> Net:
    """Fill the messages. ``input_dim`` declares rank-4 inputs by those lines, the classic way."""
    message, weights = schema.NetParameter(name=name), {}
    if input_dim and all(len(blob.shape) == 4 for blob in inputs):
        message.input.extend(blob.name for blob in inputs)
        message.input_dim.extend(size for blob in inputs for size in blob.shape)
    else:
        for blob in inputs:
            shape = {"shape": [{"dim": blob.shape}]}
            message.layer.add(name=blob.name, type="Input", top=[blob.name], input_param=shape)
    for layer in layers:
        content = layer.node.op.fields(*layer.node.input_shapes)
        if owner := layer.weights_of:
            count = max(len(owner.op.weights), 1)
            content["param"] = [{"name": f"{owner.name}_weights{n}"} for n in range(count)]
        bottoms, tops = ([blob.name for blob in blobs] for blobs in (layer.bottoms, layer.tops))
        message.layer.add(name=layer.name, type=layer.type, bottom=bottoms, top=tops, **content)
        if layer.holds_weights and (stored := layer.node.op.stored_weights()):
            weights[layer.name] = stored
    return Net(message, weights)
