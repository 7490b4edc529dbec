"""A detector's last stage: it compares the raw scores, and decodes only the boxes that pass."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ir import Blob, Graph, ops
from ..host.c.syntax import braced, literal
from ..host.c.views import View
from ..host.c.writer import CWriter
from ..host.ops import write_graph
from .functions import Source
from .rows import Leaf, RowGraph, Uneven
from .tensors import BoardTensor

_MOST_RUNS = 32
_MONOTONE = (ops.Sigmoid, ops.HardSigmoid, ops.Affine, ops.Clamp, ops.ReLU, ops.Add, ops.Multiply)
_FLOAT_STEP = 1 / 8  # of the levels that are tried where a raw score is a float

_ROW = """\
static void {name}(
    const board_tensor *tensors, const void *known, float *arena, int row, float *values)
{{
    const struct {struct} *constants = known;
{reading}
    (void)tensors, (void)row;
    compute_{name}({arguments});
}}"""

_NEXT = """\
static int {name}(const board_tensor *tensors, const void *known, int row)
{{
    const struct {struct} *constants = known;
    (void)constants;
    for (; row < {count}; row++) {{
        const {type} *raw = (const {type} *){data} + {starts}[row];
        unsigned char passes = 0;
        for (int i = 0; i < {columns}; i++)
            passes |= raw[i * {step}] > {bars}[i];
        if (passes)
            break;
    }}
    return row;
}}"""

EVERY_ROW = """\
static int every_row(const board_tensor *tensors, const void *constants, int row)
{
    (void)tensors, (void)constants;
    return row;
}"""


class Columns(NamedTuple):
    """Some numbers of each box."""

    blob: Blob
    places: Tensor
    """Flat indices into the blob, of the shape (boxes, numbers)."""


class Run(NamedTuple):
    """Boxes that are computed alike."""

    rows: range
    box: RowGraph
    scores: RowGraph
    gate: RowGraph
    """The scores of which one must pass. With an objectness, that alone."""


def runs_of(graph: Graph, box: Columns, scores: Columns, gate: Columns) -> list[Run]:
    """Group the boxes. If there would be many groups, all boxes are computed first."""

    def split(rows: range, stops: Collection[Blob]) -> Iterator[Run]:
        parts = ((blob, places[rows.start : rows.stop]) for blob, places in (box, scores, gate))
        try:
            yield Run(rows, *(RowGraph(graph, blob, places, stops) for blob, places in parts))
        except Uneven as uneven:
            ends = [rows.start, *(rows[start] for start in uneven.starts), rows.stop]
            for pair in itertools.pairwise(ends):
                yield from split(range(*pair), stops)

    every = range(len(box.places))
    found = list(itertools.islice(split(every, ()), _MOST_RUNS + 1))
    return found if len(found) <= _MOST_RUNS else list(split(every, {box.blob, scores.blob}))


def write_run(source: Source, run: Run, homes: Mapping[Blob, BoardTensor], least: float) -> str:
    """Add a run's functions, and give its ``board_rows``."""
    first = run.rows.start
    skip = _write_gate(source, f"next_from_{first}", run.gate, homes, least)
    parts = {f"scores_from_{first}": run.scores, f"box_from_{first}": run.box}
    for name, rows in parts.items():
        _write_row(source, name, rows, homes)
    return braced([first, len(run.rows), skip, *parts])


def _write_row(
    source: Source, name: str, rows: RowGraph, homes: Mapping[Blob, BoardTensor]
) -> None:
    names = [f"leaf{number}" for number in range(len(rows.leaves))]
    leaves = [
        View.new(n, blob.shape, is_given=True)
        for n, blob in zip(names, rows.graph.inputs, strict=True)
    ]
    writer = CWriter(source.constants)
    writer.begin(name)
    writer.deliver(write_graph(writer, rows.graph, leaves, source.identifiers)[0], "values")
    parameters = dict.fromkeys(names, "const float *restrict ") | {"values": "float *restrict "}
    source.add_body(f"compute_{name}", parameters, writer)
    lines = (
        line
        for pair in zip(names, rows.leaves, strict=True)
        for line in _reading(source, *pair, homes)
    )
    reading, arguments = (
        "\n".join(f"    {line}" for line in lines),
        ", ".join([*parameters, "constants", "arena"]),
    )
    source.add(_ROW.format(name=name, struct=source.struct, reading=reading, arguments=arguments))


def _reading(source: Source, name: str, leaf: Leaf, homes: Mapping[Blob, BoardTensor]) -> list[str]:
    count = leaf.rows.shape[1]
    if leaf.blob is None:
        return [
            f"const float *{name} = {source.constant('rows', leaf.rows).pointer} + row * {count};"
        ]
    tensor = homes[leaf.blob]
    places = tensor.places.flatten()[leaf.rows]
    if (offsets := _offsets(places)) is None:
        place = f"{source.constant('places', places).pointer}[row * {count} + i]"
    else:
        starts, offsets_ = (
            source.constant("starts", places[:, 0]),
            source.constant("offsets", offsets),
        )
        place = f"{starts.pointer}[row] + {offsets_.pointer}[i]"
    number = f"((const {tensor.c_type} *){source.data(tensor)})[{place}]"
    return [
        f"float {name}[{count}];",
        f"for (int i = 0; i < {count}; i++)",
        f"    {name}[i] = (float){number} * {literal(2.0**-tensor.position)};",
    ]


def _offsets(places: Tensor) -> Tensor | None:
    """Give each column's distance from the first, if that is the same in all rows."""
    offsets = places - places[:, :1]
    return offsets[0] if (offsets == offsets[:1]).all() else None


def _write_gate(
    source: Source, name: str, gate: RowGraph, homes: Mapping[Blob, BoardTensor], least: float
) -> str:
    """Add the function that skips rows by their raw scores, if each score depends on only one."""
    raw = [leaf for leaf in gate.leaves if leaf.blob]
    is_simple = all(isinstance(node.op, (ops.Constant, *_MONOTONE)) for node in gate.graph.nodes)
    is_chain = all(len(readers) == 1 for readers in gate.graph.readers().values())
    if len(raw) != 1 or raw[0].blob not in homes or not (is_simple and is_chain):
        return "every_row"
    tensor = next(homes[leaf.blob] for leaf in raw if leaf.blob)
    places = tensor.places.flatten()[raw[0].rows]
    offsets, bars = _offsets(places), _bars(gate, tensor, least)
    if offsets is None or bars is None or len(steps := offsets.diff().unique()) > 1:
        return "every_row"
    function = _NEXT.format(
        name=name,
        struct=source.struct,
        count=len(places),
        type=tensor.c_type,
        data=source.data(tensor),
        starts=source.constant("starts", places[:, 0]).pointer,
        columns=len(bars),
        step=int(steps.sum()),
        bars=source.constant("bars", F.pad(bars, [0, -len(bars) % 4])).pointer,
    )
    source.add(function)
    return name


def _bars(gate: RowGraph, tensor: BoardTensor, least: float) -> Tensor | None:
    """Find for each column a raw number at and below which no row passes."""
    step = 2.0**-tensor.position if tensor.dtype == "int8" else _FLOAT_STEP
    columns = gate.graph.outputs[0].shape[1]
    levels = (torch.arange(-128, 128) * step)[:, None].expand(-1, columns)
    tables = [leaf.rows for leaf in gate.leaves if not leaf.blob]
    kinds = torch.cat(tables, 1).unique(dim=0) if tables else torch.zeros(1, 0)
    if len(kinds) > _MOST_RUNS:
        return None
    passes = torch.zeros(levels.shape, dtype=torch.bool)
    for kind in kinds:
        constants = iter(kind[None].split(columns, 1))
        (scores,) = gate.graph.run(
            *(levels if leaf.blob else next(constants) for leaf in gate.leaves)
        )
        if (scores[0] > scores[-1]).any():
            return None
        passes |= scores > least * (1 - 1e-5)  # C may round another way
    failing = (~passes).cumprod(0).sum(0)
    return tensor.numbers(levels[failing - 1, 0]) if failing.all() else None
