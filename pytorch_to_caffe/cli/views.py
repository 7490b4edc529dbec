"""Draws the commands' documents for a reader."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from ..diagnostics.wording import counted, listed
from .outcome import Document
from .terminal import lines, plain

Row = tuple[str, Text]

_CHANGES = ("smoothing", "tuning")


def summary(document: Document, with_layers: bool, has_model: bool) -> RenderableType:
    verification = document["verification"]
    rows = [
        *(_net_rows(document["net"]) if "net" in document else ()),
        *(_deployment_rows(document["deployment"]) if "deployment" in document else ()),
        *(_weights_rows(document["weights"]) if has_model else ()),
        *(("Changed", lines(document[key]["message"])) for key in _CHANGES if document.get(key)),
        *_verification_rows(verification),
        *([("INT8", plain(document["verdict"]["message"]))] if document.get("verdict") else ()),
        *(("Warning", plain(warning, "yellow")) for warning in document["warnings"]),
        *(("Wrote", plain(path)) for path in document["files"].values()),
    ]
    shown = [Text.assemble((f"{label:<10}", "bold"), text) for label, text in rows]
    return Group(*([_layers(verification)] if with_layers and verification else []), *shown)


def operators(document: Document) -> RenderableType:
    rows = document["operators"]
    table = _table(["Operator", "Supported", "Limits, or why it is refused"])
    for row in rows:
        mark = plain("yes", "green") if row["supported"] else plain("no", "red")
        table.add_row(plain(row["operator"]), mark, plain(row["note"]))
    supported = sum(row["supported"] for row in rows)
    return Group(table, plain(f"{document['target']} supports {supported} of {len(rows)}."))


def _net_rows(net: Document) -> Iterator[Row]:
    yield "Net", plain(f"{net['name']}, {counted(net['layers'], 'layer')}, target {net['target']}")
    yield from _blob_rows(net)
    fixed_by = net["batch_fixed_by"]
    yield "Batch", plain(f"fixed by {fixed_by}" if fixed_by else "any size")
    yield from _placement_rows(net["segments"])


def _deployment_rows(deployment: Document) -> Iterator[Row]:
    from ..report.rows import StepRow
    from ..report.steps import headline, step_lines  # slow to import

    steps = [StepRow(**step) for step in deployment["steps"]]
    yield "Model", plain(f"{deployment['name']}, target {deployment['target']}")
    yield from _blob_rows(deployment)
    yield "Steps", plain(headline(steps))
    yield from (("", plain(line)) for line in step_lines(steps))
    yield from [("Time", plain(time["message"]))] if (time := deployment["frame_time"]) else ()
    yield from (("Advice", plain(line)) for line in deployment["advice"])


def _blob_rows(net: Document) -> Iterator[Row]:
    for label, blobs in [("Input", net["inputs"]), ("Output", net["outputs"])]:
        for blob in blobs:
            yield label, plain(f"{blob['name']} {'x'.join(map(str, blob['shape']))}")


def _weights_rows(weights: Document | None) -> Iterator[Row]:
    if weights is None:
        yield "Weights", plain("those that MODEL came with")
    else:
        key = weights["key"] and f", under {weights['key']!r}"
        prefix = weights["prefix"] and f", without the prefix {weights['prefix']!r}"
        yield "Weights", plain(f"{weights['file']}{key}{prefix}")


def _placement_rows(segments: Sequence[Document]) -> Iterator[Row]:
    on_cpu = [segment for segment in segments if segment["device"] == "cpu"]
    if segments:
        split = f"{len(segments) - len(on_cpu)} on the accelerator, {len(on_cpu)} on the CPU"
        yield "Segments", plain(split)
    for number, segment in enumerate(on_cpu, 1):
        layers_by_reason = defaultdict(list)
        for layer, reason in segment["reasons"].items():
            layers_by_reason[reason].append(layer)
        for reason, layers in layers_by_reason.items():
            yield f"CPU {number}", plain(f"{listed(layers)}: {reason}")


def _verification_rows(verification: Document | None) -> Iterator[Row]:
    if verification is None:
        yield "Verified", plain("no")
        return
    first, links = verification["first_divergence"], verification["links"]
    limit = "" if links else f", tolerance {verification['tolerance']:g}"
    changed = "as changed on purpose, " if links and not first else ""
    figures = (
        f"{changed}largest error {_error(verification['error'])}{limit} "
        f"({verification['runtime']}, {counted(verification['samples'], 'sample')}, "
        f"{counted(len(verification['layers']), 'blob')})"
    )
    yield ("Differs", plain(figures, "red")) if first else ("Verified", plain(figures, "green"))
    for link in links:
        text = f"{link['name']}: {link['measure']} {_error(link['value'])}"
        text += f", limit {_error(link['limit'])}{'' if link['ok'] else ', which fails'}"
        yield "Link", plain(text, "" if link["ok"] else "red")
    if first:
        module = f"module {first['module']!r}" if first["module"] else "the model itself"
        note = first["note"] and f": {first['note']}"
        yield "First at", plain(f"layer {first['layer']!r}, in {module}{note}")


def _layers(verification: Document) -> Table:
    table = _table(["Layer", "Module"], numbers=["Error", "Cosine", "Lowest", "Highest"])
    for row in verification["layers"]:
        cosine = "" if row["cosine"] is None else f"{row['cosine']:.6f}"
        figures = _error(row["error"]), cosine, f"{row['low']:.3g}", f"{row['high']:.3g}"
        fails = row["error"] is None or row["error"] > verification["tolerance"]
        cells = map(plain, [row["layer"], row["module"], *figures])
        table.add_row(*cells, style="red" if fails and not verification["ok"] else None)
    return table


def _table(texts: Iterable[str], numbers: Iterable[str] = ()) -> Table:
    return Table(
        *(Column(heading, overflow="fold") for heading in texts),
        *(Column(heading, justify="right", no_wrap=True) for heading in numbers),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
    )


def _error(error: float | None) -> str:
    return "inf" if error is None else f"{error:.1e}"
