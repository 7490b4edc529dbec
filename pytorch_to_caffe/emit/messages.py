"""A named graph as a ``NetParameter``."""

from __future__ import annotations

from typing import Any

from caffe_proto import Net, Schema, load_schema

from ..diagnostics import Blocker, ExportError
from ..ir.graph import Graph, Layer

_BLOCK_OF = {"Deconvolution": "Convolution", "Im2col": "Convolution", "LSTM": "Recurrent"}
_UNSAID = {"pad": 0, "dilation": 1, "group": 1, "num_axes": 1}  # the same default in every reader
_PAIRED = {"kernel_size": "kernel", "stride": "stride", "pad": "pad"}


def schema_for(graph: Graph, name: str) -> Schema:
    """A target's schema, with the parameter blocks of the user's own layers."""
    schema = load_schema(name)
    for layer in graph.layers:
        if layer.block and layer.params:
            try:
                schema = schema.with_block(layer.block, layer.params)
                schema.message_class("LayerParameter")(**{layer.block: layer.params})
            except (TypeError, ValueError) as error:
                remedy = "give each parameter a plain name, and the same kind of value everywhere"
                blocker = Blocker(
                    layer.origin, f"its parameters cannot be written: {error}", remedy
                )
                raise ExportError.listing([blocker]) from None
    return schema


def to_net(graph: Graph, name: str, schema: Schema, bare_inputs: bool = False) -> Net:
    """``bare_inputs`` declares rank-4 inputs with ``input_dim`` lines, the classic way."""
    message = schema.NetParameter(name=name)
    if bare_inputs and all(len(blob.shape) == 4 for blob in graph.inputs):
        message.input.extend(blob.name for blob in graph.inputs)
        message.input_dim.extend(size for blob in graph.inputs for size in blob.shape)
    else:
        for blob in graph.inputs:
            shape = {"shape": [{"dim": blob.shape}]}
            message.layer.add(name=blob.name, type="Input", top=[blob.name], input_param=shape)
    fields = schema.message_class("LayerParameter").DESCRIPTOR.fields
    blocks = {field.name.removesuffix("_param").replace("_", ""): field.name for field in fields}
    for layer in graph.layers:
        content: dict[str, Any] = {}
        if params := _params(layer):
            content[layer.block or blocks[_BLOCK_OF.get(layer.type, layer.type).lower()]] = params
        if owner := layer if layer.lends else layer.lender:
            count = max(len(owner.weights), 1)
            content["param"] = [{"name": f"{owner.name}_weights{n}"} for n in range(count)]
        bottoms, tops = ([blob.name for blob in blobs] for blobs in (layer.bottoms, layer.tops))
        message.layer.add(name=layer.name, type=layer.type, bottom=bottoms, top=tops, **content)
    return Net(message, {layer.name: layer.weights for layer in graph.layers if layer.weights})


def _params(layer: Layer) -> dict[str, Any]:
    if layer.block:
        return layer.params
    if layer.type == "Parameter":
        return {"shape": {"dim": layer.tops[0].shape}}
    params: dict[str, Any] = {}
    for name, value in layer.params.items():
        values = set(value) if isinstance(value, tuple) else None
        if name in _UNSAID and (values or {value}) == {_UNSAID[name]}:
            continue
        # Several readers misread two repeated values, so a 2-D window is one value or a named pair.
        if values is None or name == "order" or len(value) != 2:
            params[name] = value
        elif len(values) == 1:
            params[name] = value[0] if layer.type == "Pooling" else value[:1]
        elif name in _PAIRED:
            params[f"{_PAIRED[name]}_h"], params[f"{_PAIRED[name]}_w"] = value
        else:
            params[name] = value
    return params
