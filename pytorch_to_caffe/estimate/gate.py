"""Stops a deployment that is estimated to be too slow."""

from __future__ import annotations

from numbers import Real

from ..diagnostics import ExportError, Message, Setting
from ..ir import Plan
from .frame import frame_time
from .steps import Timed

_NAMED = 3


def check_limit(max_ms: object, target: Timed) -> None:
    """Refuse a limit that is no time, or that nothing could be held to."""
    if max_ms is None:
        return
    if not (isinstance(max_ms, Real) and float(max_ms) > 0):
        raise ExportError(Message(Setting("max_ms"), f" is {max_ms!r}. Give milliseconds above 0."))
    if not target.speed().basis:
        reason = " cannot be checked, since times are known only for the DPU. Leave it out."
        raise ExportError(Message(Setting("max_ms"), reason))


def require_in_time(plan: Plan, target: Timed, max_ms: float | None) -> None:
    check_limit(max_ms, target)
    if max_ms is None:
        return
    time = frame_time(plan, target)
    if time.ms is None:
        raise ExportError(Message(Setting("max_ms"), f" cannot be checked. {time.basis}"))
    if time.ms > max_ms:
        slowest = sorted(time.layers.items(), key=lambda pair: -pair[1])[:_NAMED]
        lines = [
            f"Too slow for the limit of {max_ms:g} ms. {time}",
            f"The slowest layers: {', '.join(f'{name} ({ms:.3g} ms)' for name, ms in slowest)}.",
            *plan.advice(),
            Message("No file was changed. Try a smaller input, or raise ", Setting("max_ms"), "."),
        ]
        raise ExportError(Message.joined("\n", lines))
