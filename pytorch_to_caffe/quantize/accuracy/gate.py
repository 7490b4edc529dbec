"""Stops a net that INT8 ruins, and a bar that nothing can be held to."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real

from torch import Tensor

from ...diagnostics import ExportError, Message, Setting
from ...ir import Graph, Plan
from ..rows import Verdict
from ..scheme import Scheme, Simulator
from .readings import guesses


class AgreementError(ExportError):
    """INT8 ruins the net, or it agrees less with the float model than the user asked for."""

    def __init__(self, verdict: Verdict) -> None:
        way_out = "No file was changed. To accept it as it is, pass ", Setting("min_agreement", 0)
        super().__init__(Message.joined("\n", [*verdict.lines(), Message(*way_out, ".")]))
        self.verdict = verdict

    def __reduce__(self) -> tuple[type, tuple[Verdict]]:
        return type(self), (self.verdict,)


def require_fit(verdict: Verdict | None, min_agreement: float | None) -> None:
    """Refuse a ruined net, unless the bar is 0. Refuse a bar that nothing was held to."""
    if min_agreement and (verdict is None or verdict.status == "none"):
        raise cannot_check(verdict.message if verdict else "The target computes in float.")
    if verdict and verdict.status == "ruined" and min_agreement != 0:
        raise AgreementError(verdict)


def check_bar(min_agreement: object) -> None:
    is_share = isinstance(min_agreement, Real) and 0 <= float(min_agreement) <= 1
    if min_agreement is not None and not is_share:
        reason = f" is {min_agreement!r}. Give a share from 0 to 1, such as 0.9."
        raise ExportError(Message(Setting("min_agreement"), reason))


def require_share(graph: Graph, outputs: Sequence[Tensor]) -> None:
    """Refuse a bar for a model without a task, if no guess gives a share."""
    if not guesses(graph, outputs):
        reason = "These outputs give no share. Say what they mean with ", Setting("task", ...), "."
        raise cannot_check(Message(*reason))


def cannot_check(reason: str) -> ExportError:
    return ExportError(Message(Setting("min_agreement"), " cannot be checked. ", reason))


def why_no_simulation(arithmetic: Scheme | Simulator | None, target: str) -> str | None:
    """Tell why a target's INT8 cannot be simulated here. None if it can."""
    if arithmetic is None:
        return f"No INT8 arithmetic is known of the target {target}."
    if isinstance(arithmetic, Simulator) and (tool := arithmetic.missing_tool()):
        return (
            f"Only the vendor's tool can simulate {target}. Run `pytorch-to-caffe install {tool}`."
        )
    return None


def why_no_verdict(plan: Plan, arithmetic: Scheme | Simulator | None) -> str | None:
    """Tell why a plan cannot be simulated on its own calibration data. None if it can."""
    if not plan.nets:
        return "Nothing runs on the chip."
    if not plan.can_run:
        return "A custom layer cannot be simulated."
    if arithmetic is not None and plan.calibration is None:
        return Message("There is no data to simulate on. Give ", Setting("calibration", ...), ".")
    return why_no_simulation(arithmetic, plan.target)
