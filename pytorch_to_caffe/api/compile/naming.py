"""Names for a deployment's values, steps and files."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Sequence

from ...backend import emit
from ...diagnostics import as_list
from ...ir import Blob, Graph
from ..options import Options

_LONGEST_STEM = 40


def name_values(graph: Graph, options: Options, keys: Sequence[str | None]) -> set[Blob]:
    """Name every blob and node as an export would. Return the blobs that the user named."""
    layers = [emit.Layer(node, node.inputs) for node in graph.nodes]
    inputs, outputs = (
        None if names is None else as_list(names)
        for names in (options.input_names, options.output_names)
    )
    rules = emit.NameRules()  # a target's rules hold only for the blobs of its nets
    emit.assign_names(graph, layers, emit.module_names, rules, inputs, outputs, keys=keys)
    keyed = zip([*graph.inputs, *graph.outputs], keys, strict=False)
    named = {blob for blob, key in keyed if key}
    return named.union(graph.inputs if inputs else (), graph.outputs if outputs else ())


def blob_keys(part: Graph, named: Collection[Blob]) -> list[str | None]:
    """Suggest names for a net's inputs and outputs. The others are named as in an export."""
    read = part.readers()
    inputs = [blob.name if blob in named else None for blob in part.inputs]
    copies = {blob: f"{blob.name}_out" for blob in part.outputs if read[blob]}
    return [*inputs, *(blob.name if blob in named else copies.get(blob) for blob in part.outputs)]


def stems(name: str, count: int) -> list[str]:
    """Name the nets' files. A vendor's tool may make a C identifier of such a name."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^A-Za-z0-9]+", "_", plain).strip("_")[:_LONGEST_STEM]
    if not stem[:1].isalpha() or stem.lower().startswith(("host", "normalize")):
        stem = f"net_{stem}".rstrip("_")
    return numbered(stem, count)


def numbered(stem: str, count: int) -> list[str]:
    """Give names that sort in their order. A single one has no number."""
    width = len(str(count))
    return [stem] if count == 1 else [f"{stem}_{n:0{width}}" for n in range(1, count + 1)]


def unused(name: str, graph: Graph) -> str:
    """Give a name that no blob of the graph has."""
    taken = {blob.name for blob in graph.blobs()}
    while name in taken:
        name += "_"
    return name
