"""Causes of refusal that are known beforehand, and failures that are not."""

from __future__ import annotations

from typing import NamedTuple

from .blocker import Blocker, Code
from .errors import Unsupported
from .origin import Origin
from .remedies import USUAL_REMEDIES, Remedies, StopAt


class Cause(NamedTuple):
    """A blocker that has no place yet."""

    code: Code
    reason: str
    remedies: Remedies = USUAL_REMEDIES

    def at(self, origin: Origin) -> Blocker:
        return Blocker(origin, self.reason, self.remedies, self.code)

    def error(self) -> Unsupported:
        return Unsupported(self.reason, self.remedies, self.code)


def cause_of(error: Exception, users_code: bool = False) -> Cause:
    """Explain what a converter or a rule raised. Only ``Unsupported`` blames the model."""
    if isinstance(error, Unsupported):
        return Cause(error.code, error.reason, error.remedies)
    details = f"{type(error).__name__}: {error}"
    if users_code:
        return Cause(
            Code.CONVERTER_FAILED, f"its converter failed: {details}", "mend the converter"
        )
    return Cause(
        Code.INTERNAL,
        f"pytorch_to_caffe failed on it, which is no fault of the model: {details}",
        ["report this message as a bug", StopAt()],
    )
