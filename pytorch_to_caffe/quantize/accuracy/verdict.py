"""Decides from the measures whether a net is fit to ship, and what to try if it is not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...diagnostics import Message, Setting
from ...ir import Plan
from ..rows import MIN_AGREEMENT, Agreement, Blamed, Status, Verdict
from ..text import detailed
from .comparison import Findings
from .gate import cannot_check

_RUINED_DB, _FIT_DB = 10, 30
_ENOUGH_TO_CALIBRATE = 50
_MORE_SAMPLES = Message("To be sure, test on a few hundred others, as ", Setting("samples"), ".")


def judged(findings: Findings, min_agreement: float | None, where: str = "") -> Verdict:
    """Hold the measures to the bar. ``where`` says which samples they rest on.

    By default only a share whose whole interval is under the bar fails. A bar that the user sets
    must be reached by the share itself.
    """
    if min_agreement and not findings.shares:
        raise cannot_check(Message.joined(" ", findings.notes))
    bar = min_agreement or MIN_AGREEMENT
    deciding = [x for x in findings.measures if x.decides]
    deciding += [x for x in findings.shares if min_agreement and not x.decides]
    deciding.sort(key=lambda x: (x.unit == "dB", x.value))

    def verdict(status: Status, heading: str, x: Agreement, reason: str, *advice: str) -> Verdict:
        message = f"{heading}: {x.name} is {detailed(x)}{where}, {reason}."
        return Verdict(status, message, x, bar, advice=list(advice), notes=findings.notes)

    for x in deciding:
        if _is_ruined(x, bar) or (min_agreement and x.unit == "share" and x.value < bar):
            return verdict("ruined", "Not fit to ship", x, f"below {_limit(x, bar, _RUINED_DB)}")
    for x in deciding:
        if x.unit == "share" and x.value < bar:
            reason = f"below {_limit(x, bar)}"
            return verdict("unsure", "Probably not fit to ship", x, reason, _MORE_SAMPLES)
        if x.unit == "dB" and x.value < _FIT_DB:
            return verdict("unsure", "No clear verdict", x, "and no share tells what that costs")
    for x in findings.doubtful:
        if _is_ruined(x, bar) or not deciding:
            return verdict("unsure", "No clear verdict", x, "which may matter or not")
    for x in deciding:
        if x.low is not None and x.low < bar:
            reason = f"and it needs {_limit(x, bar)}"
            return verdict("likely", "Probably fit to ship", x, reason, _MORE_SAMPLES)
    return verdict("fit", "Fit to ship", deciding[0], f"above {_limit(deciding[0], bar)}")


def next_steps(
    plan: Plan, blame: Sequence[Blamed], can_tune: bool, high_precision: Sequence[str]
) -> Iterator[str]:
    """List what may win accuracy back, the most promising first."""
    changes = [change.name for change in plan.changes]
    if plan.calibration and plan.calibration.rows < _ENOUGH_TO_CALIBRATE:
        yield Message("Try about 60 varied samples as the ", Setting("calibration"), ".")
    if can_tune and not plan.tuning and not any("tune_int8" in name for name in changes):
        yield Message("Try ", Setting("tune_int8", True), ", which wins most of the loss back.")
    if high_precision:
        yield f"Try marking these layers as 16-bit: {', '.join(high_precision)}."
    if plan.substitutions:
        yield Message("Try it without ", Setting("substitute"), ", which changes values too.")
    if blame:
        cut = "If ", blame[0].layer, " is near the end, compute it in your own code, with "
        yield Message(*cut, Setting("stop_at", ...), " before it.")
    yield "If nothing else helps, train the model with fake quantisation."


def _is_ruined(measure: Agreement, bar: float) -> bool:
    return not measure.value >= _RUINED_DB if measure.unit == "dB" else (measure.high or 0) < bar


def _limit(measure: Agreement, bar: float, decibels: int = _FIT_DB) -> str:
    return f"{decibels} dB" if measure.unit == "dB" else f"{bar * 100:g}%"
