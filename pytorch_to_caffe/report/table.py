"""The report as tables for a terminal."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console, Group, RenderableType
from rich.text import Text

from ..diagnostics.terminal import plain
from ..estimate import StepTime
from ..quantize.rows import Int8Row
from ..quantize.text import detailed
from . import text
from .rows import Int8Totals, LayerRow, ModuleRow, ReportData, Totals
from .terminal import Cells, Sheet

_NAMES_SHOWN = 3
_ESTIMATE = " (an estimate)"


def as_renderable(report: ReportData, views: Sequence[str]) -> RenderableType:
    makers = {"layer": _by_layer, "module": _by_module, "step": _by_step}
    if report.steps and "step" not in views:
        views = [*views, "step"]
    tables = [makers[view](report) for view in views]
    return Group(plain(f"{report.name} for {report.target}", "bold"), *tables, *_remarks(report))


def as_text(report: ReportData, views: Sequence[str]) -> str:
    output = io.StringIO()
    console = Console(file=output, width=10_000, color_system=None, force_jupyter=False)
    console.print(as_renderable(report, views))
    return "".join(f"{line.rstrip()}\n" for line in output.getvalue().splitlines())


def _by_layer(report: ReportData) -> Sheet:
    total = report.total
    return Sheet(
        [_layer_cells(layer, total) for layer in report.layers],
        {"Layer": "Total", **_figures(total, total)},
        [_diverges([layer.name], layer.error, report) for layer in report.layers],
    )


def _by_module(report: ReportData) -> Sheet:
    total = report.total
    return Sheet(
        [_module_cells(module, total) for module in report.totals],
        {"Module": "Total", **_counts(total), **_figures(total, total)},
        [_diverges(module.layers, module.total.error, report) for module in report.totals],
    )


def _by_step(report: ReportData) -> Sheet:
    macs = sum(step.macs for step in report.steps)
    times = {time.name: time for time in report.frame_time.steps} if report.frame_time else {}
    rows = [
        {
            "Step": step.name,
            "Device": step.device,
            "MACs": text.count(step.macs),
            "Share": f"{step.macs / macs:.1%}" if macs else "",
            "Bytes in": text.size(step.input_bytes),
            "Bytes out": text.size(step.output_bytes),
            **_step_time(times.get(step.name)),
        }
        for step in report.steps
    ]
    return Sheet(rows, {"Step": "Total", "MACs": text.count(macs)}, [False] * len(rows))


def _step_time(time: StepTime | None) -> Cells:
    if time is None or time.host_ms is None:
        return {}
    host = _span(time.host_low_ms, time.host_high_ms)
    host = f"{time.host_ms:.3g}" if time.is_measured else host
    return {"Chip ms": _optional(time.chip_ms or None, ".3f"), "Host ms": host}


def _layer_cells(layer: LayerRow, whole: Totals) -> Cells:
    origin, int8 = layer.origin, layer.int8 or Int8Row()
    return {
        "Layer": layer.name,
        "Type": layer.type,
        "Module": layer.module or text.THE_MODEL,
        "Absorbed": _some([call.module or call.operator for call in layer.absorbed]),
        "Call": origin.call,
        "Source": f"{Path(origin.file).name}:{origin.line}" if origin.file else "",
        "Shape": _some([text.shapes([shape]) for shape in layer.shapes]),
        "Step": layer.step or "",
        "Device": layer.device or "",
        **_figures(layer, whole),
        "Cosine": _optional(layer.cosine, ".6f"),
        "Range": _span(int8.low, int8.high),
        "Learnt": _span(int8.learnt_low, int8.learnt_high),
        "Bits": _optional(int8.bits, "d"),
        "Position": _optional(int8.position, "d"),
        **_noise(int8),
    }


def _module_cells(module: ModuleRow, whole: Totals) -> Cells:
    return {
        "Module": module.path or text.THE_MODEL,
        "Type": module.type,
        "Layers": _some([*module.layers, *(f"in {name}" for name in module.absorbed_by)]),
        **_counts(module.total),
        **_figures(module.total, whole),
        **_noise(module.int8 or Int8Totals()),
    }


def _noise(part: Int8Row | Int8Totals) -> Cells:
    return {"SNR dB": _optional(part.snr_db, ".1f"), "Blame": _optional(part.blame, ".1%")}


def _counts(total: Totals) -> Cells:
    return {"Count": str(total.layer_count), "On CPU": str(total.cpu_layer_count or "")}


def _figures(part: LayerRow | Totals, whole: Totals) -> Cells:
    share = part.time_ms / whole.time_ms if part.time_ms is not None and whole.time_ms else None
    return {
        "Params": text.count(part.parameters) if part.parameters else "",
        "MACs": text.count(part.macs) if part.macs else "",
        "Memory": text.size(part.blob_bytes) if part.blob_bytes else "",
        "ms": _optional(part.time_ms, ".3f"),
        "Share": _optional(share, ".1%"),
        "Est. ms": _optional(None if whole.time_ms else part.estimated_ms or None, ".3f"),
        "Error": _optional(part.error, ".1e"),
    }


def _remarks(report: ReportData) -> Iterator[Text]:
    verdict = "" if report.verification is None else str(report.verification)
    on_cpu = [f"  {row.name}: {row.cpu_reason}" for row in report.layers if row.cpu_reason]
    unmatched = [f"  {name}: {ms:.3f} ms" for name, ms in report.unmatched.items()]
    on_host = [f"  {step.name}: {reason}" for step in report.steps for reason in step.reasons]
    agreement = [
        f"  {it.name}: {detailed(it)}{_ESTIMATE * it.is_estimate}" for it in report.agreement
    ]
    causes = _causes(report.layers)
    for paragraph in (
        on_host and ["On the host:", *on_host],
        on_cpu and ["On the CPU:", *on_cpu],
        unmatched and ["These timings match no layer, and are in no total:", *unmatched],
        agreement and ["INT8 against the float model:", *agreement],
        report.verdict and report.verdict.lines(with_blame=False),
        causes and ["Where INT8 loses accuracy, the worst first:", *causes],
        report.frame_time and [str(report.frame_time)],
        report.advice,
        report.notes,
        verdict.splitlines(),
    ):
        if paragraph:
            yield from map(plain, ["", *paragraph])


def _causes(layers: Sequence[LayerRow]) -> list[str]:
    found = [(layer.name, layer.int8) for layer in layers if layer.int8 and layer.int8.cause]
    found.sort(key=lambda pair: -(pair[1].blame or 0))
    return [f"  {name}: {int8.cause}" for name, int8 in found]


def _diverges(names: list[str], error: float | None, report: ReportData) -> bool:
    """The layer to blame may have no error of its own, if a later one overwrites its blob."""
    verification = report.verification
    if verification is None or verification.first_divergence is None:
        return False
    return verification.first_divergence.layer in names or (error or 0) > verification.tolerance


def _span(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{low:.3g} to {high:.3g}"


def _some(names: list[str]) -> str:
    if len(names) > _NAMES_SHOWN:
        return f"{names[0]} ... {names[-1]}"
    return ", ".join(names)


def _optional(number: float | None, spec: str) -> str:
    return "" if number is None else format(number, spec)
