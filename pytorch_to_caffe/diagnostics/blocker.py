"""One reason why a model cannot be exported."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum

from .message import Message
from .origin import Origin
from .remedies import USUAL_REMEDIES, Remedies, Remedy, any_of, as_remedies


class Code(str, Enum):
    """The kind of a blocker. Scripts may rely on these values, but not on a message's words."""

    UNSUPPORTED = "unsupported"
    """The call has no Caffe form, or none with these arguments."""
    TARGET_LIMIT = "target_limit"
    """The call has a Caffe form, but this target cannot take it."""
    ARITHMETIC = "arithmetic"
    """The only known form needs more precision than the target has."""
    DATA_TYPE = "data_type"
    """The call's type does something that float32 does not."""
    QUANTIZED = "quantized"
    RANDOM = "random"
    STATE = "state"
    """The model remembers something between calls."""
    BRANCH = "branch"
    """Python reads a value that depends on the input."""
    DYNAMIC_SHAPE = "dynamic_shape"
    UNTRACEABLE = "untraceable"
    """Some work happens where capture cannot follow it."""
    TOO_LARGE = "too_large"
    """One blob, table or number is past a limit."""
    FILE_TOO_LARGE = "file_too_large"
    CONVERTER_FAILED = "converter_failed"
    """The user's own converter raised, or returned something wrong."""
    INTERNAL = "internal"
    """A fault of this package, not of the model."""


@dataclass(frozen=True, init=False)
class Blocker:
    """One reason why a model cannot be exported, with its ways out."""

    origin: Origin
    reason: str
    remedy: str
    """The ``remedies`` as one sentence."""
    code: Code
    remedies: tuple[Remedy, ...] = field(init=False, compare=False)

    def __init__(
        self,
        origin: Origin,
        reason: str,
        remedy: Remedies = USUAL_REMEDIES,
        code: Code = Code.UNSUPPORTED,
    ) -> None:
        remedies = as_remedies(remedy)
        vars(self).update(
            origin=origin, reason=reason, remedy=any_of(remedies), code=code, remedies=remedies
        )

    @property
    def identity(self) -> Hashable:
        """Equal for the blockers that one line of a loop gives over and over."""
        origin = self.origin
        return origin.call, origin.module, origin.file, origin.line, self.code, self.reason

    @property
    def message(self) -> Message:
        origin = self.origin
        where = [f"at {origin.location}: {origin.source}".rstrip(": ")] if origin.file else []
        cause, way_out = Message(f"{origin}: ", self.reason), Message("Way out: ", self.remedy, ".")
        return Message.joined("\n   ", [cause, *where, way_out])

    def __str__(self) -> str:
        return self.message
